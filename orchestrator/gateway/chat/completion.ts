// The chunks of a streamed chat completion, and the whole completion that they fold into. Pure.
import type { Reply } from "../../../protocol/messages.ts";
import { isToolUse } from "../../turn/blocks.ts";
import { tokensOf } from "../openai/usage.ts";
import type { Delta } from "./deltas.ts";

const FINISH_REASONS = new Map([
  ["max_tokens", "length"],
  ["model_context_window_exceeded", "length"],
  // The turn has used all of its model calls.
  ["pause_turn", "length"],
  ["refusal", "content_filter"],
]);

export interface Chunk {
  id: string;
  object: "chat.completion.chunk";
  created: number;
  model: string;
  choices: [] | [{ index: 0; delta: Delta; logprobs: null; finish_reason: string | null }];
  usage?: object | null;
  /** Open WebUI's own: a line of status above the reply. */
  event?: { type: "status"; data: { description: string; done: boolean } };
}

interface ToolCall {
  id?: string | undefined;
  type: "function";
  function: { name?: string | undefined; arguments: string };
}

export function finishReasonOf({ stop_reason, content }: Reply): string {
  return FINISH_REASONS.get(stop_reason ?? "") ?? (content.some(isToolUse) ? "tool_calls" : "stop");
}

export function usageOf({ usage }: Reply): object {
  const { input, cached, output } = tokensOf(usage);
  return {
    prompt_tokens: input,
    completion_tokens: output,
    total_tokens: input + output,
    prompt_tokens_details: { cached_tokens: cached },
  };
}

export async function foldChunks(chunks: AsyncIterable<Chunk>): Promise<object> {
  let [content, reasoning] = ["", ""];
  const calls: ToolCall[] = [];
  let finish_reason: string | null = null;
  let last: Chunk | undefined;
  for await (last of chunks) {
    const [choice] = last.choices;
    finish_reason ??= choice?.finish_reason ?? null;
    content += choice?.delta.content ?? "";
    reasoning += choice?.delta.reasoning_content ?? "";
    for (const { index, id, function: part } of choice?.delta.tool_calls ?? []) {
      calls[index] ??= { id, type: "function", function: { name: part.name, arguments: "" } };
      calls[index].function.arguments += part.arguments;
    }
  }
  const message = {
    role: "assistant",
    content: content || (calls.length > 0 ? null : ""),
    refusal: null,
    ...(reasoning && { reasoning_content: reasoning }),
    ...(calls.length > 0 && { tool_calls: calls }),
  };
  return { ...last, object: "chat.completion", choices: [{ index: 0, message, logprobs: null, finish_reason }] };
}
