// Holds a reply to what the Messages API promises, which local servers do not always keep on either of their APIs.
import { Fold } from "../../protocol/events.ts";
import {
  type Block,
  CALL_FOUND_TOOL,
  type MessagesRequest,
  SEARCH_TOOLS,
  SERVER_TOOLS,
  type StreamEvent,
} from "../../protocol/messages.ts";
import { messageOf } from "../core/errors.ts";
import { newId } from "../core/ids.ts";
import { isObject } from "../core/json.ts";
import type { Logger } from "../core/logger.ts";
import { warnIfTruncated } from "./truncation.ts";
import { badGateway } from "./upstream.ts";

export async function* checkedReply(
  events: AsyncIterable<StreamEvent>,
  request: MessagesRequest,
  logger: Logger,
): AsyncGenerator<StreamEvent> {
  const fold = new Fold();
  const history = request.messages.flatMap(({ content }) => (typeof content === "string" ? [] : content));
  const usedIds = new Set(history.map(({ id }) => id));
  const hasArguments = new Set<number>();
  for await (const event of events) {
    if (event.type === "content_block_start" && event.content_block.type === "tool_use") {
      const call = event.content_block;
      if (!call.id || usedIds.has(call.id)) call.id = newId("toolu");
      usedIds.add(call.id);
      if (!fold.reply.content.some(({ type }) => type.endsWith("tool_use"))) checkFirstCall(call, request);
    }
    if (event.type === "content_block_delta" && event.delta.partial_json && !hasArguments.has(event.index)) {
      // Some servers send `{}` before the real arguments. It says no more than the block's start did.
      if (event.delta.partial_json === "{}") event.delta.partial_json = "";
      else hasArguments.add(event.index);
    }
    try {
      fold.add(event);
    } catch (error) {
      throw badGateway(`The upstream's stream makes no sense: ${messageOf(error)}.`, error);
    }
    if (event.type === "message_delta") event.delta.stop_reason = stopReasonOf(fold, request);
    if (event.type === "message_stop") warnIfTruncated(request, fold.reply.usage, logger);
    yield event;
  }
}

/** llama.cpp takes a choice by name to mean any tool, and Ollama ignores every choice. */
function checkFirstCall({ name }: Block, { tool_choice: choice }: MessagesRequest): void {
  if (choice?.type === "none") throw badGateway(`The upstream did not keep to tool_choice: its model called ${name}.`);
  if (choice?.type === "tool" && choice.name !== name) {
    throw badGateway(`The upstream did not keep to tool_choice: its model called ${name}, not ${choice.name}.`);
  }
}

/** A reply with calls stops with `tool_use` only if they may run. */
function stopReasonOf(fold: Fold, request: MessagesRequest): string | null {
  const { reply, cut } = fold;
  // An input is parsed when its block stops, which a server may have left out.
  for (const index of reply.content.keys()) fold.add({ type: "content_block_stop", index });
  // llama.cpp names the sequence, and calls it a plain end.
  const given = reply.stop_sequence ? "stop_sequence" : (reply.stop_reason ?? null);
  const calls = reply.content.filter(({ type }) => type === "tool_use");
  if (calls.length === 0 || (given !== "end_turn" && given !== "tool_use")) return given;
  // A parser may close the arguments that the limit cut, or stop at the name, so they can look whole.
  if (Number(reply.usage.output_tokens) === Number(request.max_tokens)) return "max_tokens";
  const broken = calls.filter((call) => cut.has(call) || !isObject(call.input ?? {}));
  if (broken.length === 0) return "tool_use";
  // Some servers report a call as complete whatever stopped it.
  if (Number(reply.usage.output_tokens) >= Number(request.max_tokens)) return "max_tokens";
  // The turn tells the model about bad input to our own tools. A client would get `{}`, and act on it.
  const forClient = broken.find((call) => !isOurs(call));
  if (forClient) throw badGateway(`The model called ${forClient.name} with arguments that are not a JSON object.`);
  return "tool_use";
}

function isOurs({ name }: Block): boolean {
  return [...SERVER_TOOLS, ...SEARCH_TOOLS, CALL_FOUND_TOOL].some((ours) => ours === name);
}
