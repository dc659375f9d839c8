// The thinking blocks of a history, as a Messages API will take them. Pure.
import type { Block, Message, MessagesRequest } from "../../protocol/messages.ts";
import { isObject } from "../core/json.ts";
import { isNote } from "./openai/call-notes.ts";
import { isChatReasoning } from "./openai/reasoning.ts";
import { type ModelCall, UpstreamError } from "./upstream.ts";

/** Anthropic's docs say to match on these words and no others. */
const PREFIX_CHANGED = "The block is bound to a different conversation";
const BINDING_BETA = "thinking-binding-controls-2026-08-01";

/**
 * A conversation may come from an OpenAI-compatible model, whose thinking has no signature that Claude takes. And
 * `estimated_tokens` belongs to a stream's deltas, though some clients, and callpen 0.1.0, copy it into the block.
 */
export function withAcceptedThinking(request: MessagesRequest): MessagesRequest {
  const accepted = mapBlocks(request, (block) => {
    if (isChatReasoning(block) || isNote(block)) return [];
    const { estimated_tokens: _count, ...rest } = block;
    return block.type === "thinking" ? rest : block;
  });
  return { ...accepted, messages: accepted.messages.flatMap(withoutFinalThinking) };
}

/** A reply may be cut while the model thinks, but the API refuses one that ends so. It reads neighbours as one message. */
function withoutFinalThinking(message: Message, at: number, messages: Message[]): Message | [] {
  const { role, content } = message;
  if (role !== "assistant" || typeof content === "string" || messages[at + 1]?.role === role) return message;
  const length = content.findLastIndex((block) => !isThinking(block)) + 1;
  if (length === content.length) return message;
  return length > 0 ? { ...message, content: content.slice(0, length) } : [];
}

export function isThinking({ type }: Block): boolean {
  return type.endsWith("thinking");
}

/**
 * Newer models bind their thinking to the prompt before it, and callpen's part of that changes with its settings, its
 * image, its host tools and its release. Gives what to send once such a model has refused, if the choice is ours.
 */
export function withoutStaleThinking(
  error: unknown,
  request: MessagesRequest,
  call: ModelCall,
): { request: MessagesRequest; call: ModelCall } | undefined {
  if (!call.isRewritten || !(error instanceof UpstreamError) || !error.message.includes(PREFIX_CHANGED))
    return undefined;
  // Such models think adaptively unless they are told otherwise.
  const thinking = isObject(request.thinking) ? request.thinking : { type: "adaptive" };
  if (isObject(thinking.block_binding) && thinking.block_binding.prefix_mismatch_behavior) return undefined;
  if (thinking.type !== "adaptive" && thinking.type !== "enabled") {
    // The setting below needs thinking to be on.
    return { call, request: mapBlocks(request, (block) => (isThinking(block) ? [] : block)) };
  }
  // The server drops only the stale blocks, and keeps the thinking that has been done since.
  const betas = new Set([...(call.headers["anthropic-beta"]?.split(/\s*,\s*/) ?? []), BINDING_BETA]);
  return {
    request: { ...request, thinking: { ...thinking, block_binding: { prefix_mismatch_behavior: "drop_block" } } },
    call: { ...call, headers: { ...call.headers, "anthropic-beta": [...betas].join(",") } },
  };
}

/** A message that loses all of its blocks is left out. */
export function mapBlocks(request: MessagesRequest, map: (block: Block) => Block | []): MessagesRequest {
  const messages = request.messages.flatMap((message) => {
    if (typeof message.content === "string") return message;
    const content = message.content.flatMap(map);
    return content.length > 0 || message.content.length === 0 ? { ...message, content } : [];
  });
  return { ...request, messages };
}
