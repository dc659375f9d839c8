// A chat completion request as a Messages request. Pure.
import type { Block, Message, MessagesRequest } from "../../../protocol/messages.ts";
import { paced } from "../../core/pace.ts";
import { invalidRequest } from "../../turn/refusals.ts";
import { callOf, fileBlock, imageBlock, resultOf } from "../openai/content.ts";
import { JSON_OBJECT_PROMPT, outputFieldsOf, toolChoiceOf, toolOf, withoutNulls } from "../openai/options.ts";
import { replyIdIn, withoutDisplay, withoutTokens } from "./display.ts";
import type { ChatMessage, ChatRequest } from "./schema.ts";

type BlockMessage = Message & { content: Block[] };

export async function messagesRequestOf(chat: ChatRequest): Promise<MessagesRequest> {
  const { model, stream, temperature, top_p, top_k, tool_choice: choice, response_format: format } = chat;
  // Few models take a system message anywhere but at the start.
  const prompts = chat.messages.filter(isSystem).flatMap((message) => partsOf(message, "").map(({ text }) => text));
  const system = [...prompts, ...(format?.type === "json_object" ? [JSON_OBJECT_PROMPT] : [])];
  const tools = chat.tools?.map((tool) => toolOf(tool.function)) ?? [];
  const stop = [chat.stop ?? []].flat().filter(Boolean);
  const user = chat.safety_identifier ?? chat.user;
  const optional = {
    stream,
    temperature,
    top_p,
    top_k,
    max_tokens: chat.max_completion_tokens ?? chat.max_tokens,
    system: system.join("\n\n") || undefined,
    stop_sequences: stop.length > 0 ? stop : undefined,
    metadata: user ? { user_id: user } : undefined,
    tools: tools.length > 0 ? tools : undefined,
    tool_choice: toolChoiceOf(
      choice && typeof choice === "object" ? choice.function : choice,
      tools.length === 0 || chat.parallel_tool_calls,
    ),
  };
  return {
    model,
    messages: await historyOf(chat.messages),
    ...withoutNulls(optional),
    ...outputFieldsOf(chat.reasoning_effort, format?.type === "json_schema" ? format.json_schema.schema : undefined),
  };
}

function isSystem({ role }: ChatMessage): boolean {
  return role === "system" || role === "developer";
}

/** Neighbours of one side become one message, so that the results of a reply's calls stand together. */
async function historyOf(messages: ChatMessage[]): Promise<Message[]> {
  const history: BlockMessage[] = [];
  for (const [at, message] of messages.entries()) {
    if (isSystem(message)) continue;
    const role = message.role === "assistant" ? "assistant" : "user";
    if (history.at(-1)?.role !== role) history.push({ role, content: [] });
    const last = history.at(-1) as BlockMessage;
    for (const block of await paced(() => blocksOf(message, `messages.${at}`))) last.content.push(block);
    const id = message.role === "assistant" && replyIdIn(message.reasoning_content ?? "");
    if (id) last.id = id;
  }
  if (!history.some(({ role }) => role === "user")) throw invalidRequest("messages: must have a user message.");
  return history;
}

async function blocksOf(message: ChatMessage, field: string): Promise<Block[]> {
  const blocks = partsOf(message, field);
  if (message.role === "tool") return [resultOf(message.tool_call_id, blocks)];
  const calls = message.role === "assistant" ? (message.tool_calls ?? []) : [];
  for (const [at, { id, function: call }] of calls.entries()) {
    blocks.push(await callOf(id, call, `${field}.tool_calls.${at}.function.arguments`));
  }
  return blocks;
}

function partsOf({ role, content }: ChatMessage, field: string): Block[] {
  return content.flatMap((part, at): Block | [] => {
    if (part.type === "image_url") return imageBlock(part.image_url.url, `${field}.content.${at}.image_url.url`);
    if (part.type === "file") return fileBlock(part.file, `${field}.content.${at}.file`);
    const given = part.type === "text" ? part.text : part.refusal;
    const text = role === "tool" ? given : withoutTokens(role === "assistant" ? withoutDisplay(given) : given);
    // The Messages API refuses a blank text, but a blank result is a value that code may be waiting for.
    return text.trim() || (role === "tool" && text) ? { type: "text", text } : [];
  });
}
