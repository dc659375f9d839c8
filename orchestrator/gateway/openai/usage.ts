import type { Usage } from "../../../protocol/messages.ts";

/** OpenAI counts cached tokens as part of the input, and Anthropic beside it. */
export function tokensOf(usage: Usage): { input: number; cached: number; output: number } {
  const count = (name: string): number => Number(usage[name] ?? 0);
  const cached = count("cache_read_input_tokens");
  const input = count("input_tokens") + count("cache_creation_input_tokens") + cached;
  return { input, cached, output: count("output_tokens") };
}
