// The response object around the output items. Pure.
import type { Reply } from "../../../protocol/messages.ts";
import { tokensOf } from "../openai/usage.ts";
import type { OutputItem } from "./items.ts";
import type { ResponseRequest } from "./schema.ts";

/** The fields that a response repeats from its request, with their defaults. */
const SETTINGS = {
  instructions: null,
  max_output_tokens: null,
  metadata: {},
  parallel_tool_calls: true,
  prompt_cache_key: null,
  prompt_cache_retention: null,
  reasoning: { context: "all_turns", effort: null, mode: "standard", summary: null },
  safety_identifier: null,
  temperature: 1,
  text: { format: { type: "text" }, verbosity: "medium" },
  tool_choice: "auto",
  tools: [],
  top_p: 1,
  user: null,
};

const NO_TOKENS = { image_tokens: 0, text_tokens: 0 };

/** What no request can change here. */
const FIXED = {
  object: "response",
  background: false,
  billing: { payer: "developer" },
  frequency_penalty: 0,
  max_tool_calls: null,
  moderation: null,
  presence_penalty: 0,
  service_tier: "default",
  tool_usage: {
    image_gen: {
      input_tokens: 0,
      input_tokens_details: NO_TOKENS,
      output_tokens: 0,
      output_tokens_details: NO_TOKENS,
      total_tokens: 0,
    },
    web_search: { num_requests: 0 },
  },
  top_logprobs: 0,
  truncation: "disabled",
};

const INCOMPLETE_REASONS = new Map([
  ["max_tokens", "max_output_tokens"],
  ["model_context_window_exceeded", "max_output_tokens"],
  // The turn has used up its model calls.
  ["pause_turn", "max_output_tokens"],
  ["refusal", "content_filter"],
]);

export type Settings = Partial<Record<keyof typeof SETTINGS, unknown>>;

/** The rest of a response. A stored format: fields may only be added. */
export interface Outcome {
  id: string;
  model: string;
  previous_response_id: string | null;
  store: boolean;
  created_at: number;
  completed_at: number | null;
  status: "in_progress" | "completed" | "incomplete" | "failed";
  incomplete_details: { reason: string } | null;
  error: { code: string; message: string } | null;
  output: OutputItem[];
  usage: object | null;
}

const now = (): number => Math.floor(Date.now() / 1000);

/** `body` is the request as it was sent. */
export function settingsOf(body: Record<string, unknown>): Settings {
  return Object.fromEntries(
    Object.keys(SETTINGS)
      .filter((name) => body[name] != null)
      .map((name) => [name, body[name]]),
  );
}

export function responseOf(outcome: Outcome, settings: Settings): object {
  const merged = (name: "reasoning" | "text"): object => ({ ...SETTINGS[name], ...(settings[name] as object) });
  return Object.assign({}, outcome, FIXED, SETTINGS, settings, {
    reasoning: merged("reasoning"),
    text: merged("text"),
  });
}

export function begun(id: string, { model, previous_response_id, store }: ResponseRequest): Outcome {
  return {
    id,
    created_at: now(),
    status: "in_progress",
    model,
    previous_response_id: previous_response_id ?? null,
    store: store ?? true,
    completed_at: null,
    incomplete_details: null,
    error: null,
    output: [],
    usage: null,
  };
}

export function incompleteReasonOf({ stop_reason }: Reply): string | undefined {
  return INCOMPLETE_REASONS.get(stop_reason ?? "");
}

export function ended(outcome: Outcome, items: OutputItem[], reply: Reply): Outcome {
  const reason = incompleteReasonOf(reply);
  const { input, cached, output } = tokensOf(reply.usage);
  const usage = {
    input_tokens: input,
    input_tokens_details: {
      cache_write_tokens: Number(reply.usage.cache_creation_input_tokens ?? 0),
      cached_tokens: cached,
    },
    output_tokens: output,
    // A turn does not count them apart.
    output_tokens_details: { reasoning_tokens: 0 },
    total_tokens: input + output,
  };
  return reason
    ? { ...outcome, output: items, usage, status: "incomplete", incomplete_details: { reason } }
    : { ...outcome, output: items, usage, status: "completed", completed_at: now() };
}
