import { isObject } from "../../core/json.ts";
import type { UpstreamFailure } from "../../upstreams/upstream.ts";

const CODES = new Map([
  [401, "invalid_api_key"],
  [429, "rate_limit_exceeded"],
]);

/** How Anthropic, OpenAI, vLLM and llama.cpp say it. Clients shorten their history when they get the code. */
const TOO_LONG = /prompt is too long|maximum context length|exceeds the (?:available )?context/i;

/** How callpen, Anthropic, OpenAI, vLLM and Ollama begin a 404 for a model. */
const NO_SUCH_MODEL = /^(?:the )?model\b/i;

/** A refusal that is about one field begins with its path, as in `tools.0.type: …`. */
const FIELD = /^([a-z_]+(?:\.\w+)*): /;

export interface OpenAiError {
  error: { message: string; type: string; param: string | null; code: string | null };
}

export function openAiError({ status, error: { message, details } }: UpstreamFailure): OpenAiError {
  const ownCode = isObject(details) && typeof details.error_code === "string" ? details.error_code : undefined;
  return {
    error: {
      message,
      type: status >= 500 ? "server_error" : status === 429 ? "rate_limit_error" : "invalid_request_error",
      param: (status === 400 && FIELD.exec(message)?.[1]) || null,
      code: ownCode ?? CODES.get(status) ?? codeInWords(status, message),
    },
  };
}

function codeInWords(status: number, message: string): string | null {
  if (status === 404 && NO_SUCH_MODEL.test(message)) return "model_not_found";
  return TOO_LONG.test(message) ? "context_length_exceeded" : null;
}
