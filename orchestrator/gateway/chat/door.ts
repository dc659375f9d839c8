// The door for OpenAI's chat completions.

import type { Context } from "hono";
import type { Block } from "../../../protocol/messages.ts";
import { extend } from "../../core/extend.ts";
import { fileIdsIn, isToolUse } from "../../turn/blocks.ts";
import type { Caller } from "../../turn/caller.ts";
import { jsonResponse, readJson } from "../body.ts";
import type { Door } from "../door.ts";
import type { Env } from "../env.ts";
import { claimUser } from "../identity.ts";
import { linkTo } from "../links/download.ts";
import { withAttachments } from "../openai/attachments.ts";
import { openAiError } from "../openai/errors.ts";
import { respondWithRecall } from "../recall/respond.ts";
import { dataFrame } from "../sse.ts";
import { type Chunk, finishReasonOf, foldChunks, usageOf } from "./completion.ts";
import { type Delta, DeltaWriter, jsonAnswerIn } from "./deltas.ts";
import { linkLine, withoutDisplay } from "./display.ts";
import { messagesRequestOf } from "./request.ts";
import { type ChatRequest, parseChatRequest } from "./schema.ts";

/** Open WebUI sends no `user`. It sends these once `ENABLE_FORWARD_USER_INFO_HEADERS` is set. */
const SCOPE_HEADERS = ["x-openwebui-user-id", "x-openwebui-chat-id"];

export async function completeChat(c: Context<Env>, door: Door): Promise<Response> {
  const { json, bodyBytes } = await readJson(c.req.raw);
  const chat = await parseChatRequest(json);
  const { safety_identifier, user } = chat;
  claimUser(c, { safety_identifier, user, "x-openwebui-user-id": c.req.header("x-openwebui-user-id") });
  const work = (caller: Caller): AsyncIterable<Chunk> =>
    chunksOf(c, door, chat, extend(caller, { bodyBytes, quotesInputs: true }));
  if (!chat.stream) return jsonResponse(c, await foldChunks(door.run(c, work)));
  return door.stream(c, work, {
    event: dataFrame,
    failure: (failed) => dataFrame(openAiError(failed)),
    end: "data: [DONE]\n\n",
  });
}

async function* chunksOf(
  c: Context<Env>,
  { services }: Door,
  chat: ChatRequest,
  caller: Caller,
): AsyncGenerator<Chunk> {
  const request = await withAttachments(services, await messagesRequestOf(chat), caller.who);
  const isJson = (chat.response_format?.type ?? "text") !== "text";
  const hasUsage = !chat.stream || chat.stream_options?.include_usage;
  const scope = JSON.stringify([caller.who.user, ...SCOPE_HEADERS.map((name) => c.req.header(name))]);
  const writer = new DeltaWriter(isJson);
  const created = Math.floor(Date.now() / 1000);
  const chunk = (delta: Delta, finish_reason: string | null = null): Chunk => ({
    id: `chatcmpl-${String(writer.reply.id).replace(/^(?:msg_|chatcmpl-)/, "")}`,
    object: "chat.completion.chunk",
    created,
    model: chat.model,
    choices: [{ index: 0, delta, logprobs: null, finish_reason }],
    ...(hasUsage && { usage: null }),
  });

  const shown = (content: Block[]): Block[] => asSentBack(content, isJson);
  for await (const event of respondWithRecall(services, request, caller, { scope, shown })) {
    const delta = await writer.add(event);
    if (!delta) continue;
    if (event.type !== "approval_wait") yield chunk(delta);
    else {
      // The panel with the work may be folded away.
      const data = { description: String(delta.reasoning_content).trim(), done: !event.isWaiting };
      yield { ...chunk(delta), event: { type: "status", data } };
    }
  }
  for (const id of fileIdsIn(writer.reply.content)) {
    const file = await services.files.known(caller.who, id);
    if (file?.state === "present") yield chunk(writer.link(linkLine(file, await linkTo(c, services, file))));
  }
  yield chunk({}, finishReasonOf(writer.reply));
  if (hasUsage) yield { ...chunk({}), choices: [], usage: usageOf(writer.reply) };
}

/** The reply as `messagesRequestOf` will read it in the next request. */
function asSentBack(content: Block[], isJson: boolean): Block[] {
  const texts = isJson ? [jsonAnswerIn(content)] : content.flatMap(({ type, text }) => (type === "text" ? text : []));
  return [{ type: "text", text: withoutDisplay(texts.join("\n\n")) }, ...content.filter(isToolUse)];
}
