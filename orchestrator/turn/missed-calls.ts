// Log lines for a reply that meant to make a call and did not. They name the cure, and quote nothing of the reply.
import type { MessagesRequest, Reply } from "../../protocol/messages.ts";
import type { Logger } from "../core/logger.ts";
import type { Offer } from "./offer.ts";
import { findScript } from "./plain/fences.ts";

/** How the chat templates of Hermes, Qwen, Mistral, Llama, Granite, DeepSeek, Kimi and gpt-oss begin a call. */
const CALL_MARKS =
  /<tool_calls?>|<function[=_]|\[TOOL_CALLS\]|<\|python_tag\|>|<[|｜]tool[_▁]calls?|to=functions\.|^\s*\{\s*"name":\s*"[\w-]+",\s*"(?:arguments|parameters)":/;

function textWithoutCalls({ content }: Reply): string {
  return content.some(({ type }) => type.endsWith("tool_use")) ? "" : content.map(({ text = "" }) => text).join("\n");
}

/** Where no tools were offered, the server had nothing to parse. */
export function hasUnparsedCall(reply: Reply, { tools }: MessagesRequest): boolean {
  return Boolean(tools?.length) && CALL_MARKS.test(textWithoutCalls(reply));
}

export function warnOfUnparsedCall(reply: Reply, request: MessagesRequest, logger: Logger): void {
  if (!hasUnparsedCall(reply, request)) return;
  logger.warn(
    { model: request.model },
    "The model wrote a tool call as text, which its server did not parse. Turn on the server's tool parser " +
      "(llama.cpp: --jinja; vLLM and SGLang: --tool-call-parser), or use the plain style, which needs none: --style plain.",
  );
}

export function warnOfFencedCode(reply: Reply, model: string, { catalogue }: Offer, logger: Logger): void {
  const names = findScript(textWithoutCalls(reply))?.code.match(/\w+/g);
  if (!names?.some((name) => catalogue.has(name))) return;
  logger.warn(
    { model },
    "The model wrote code that names a tool as text, and did not call code_execution, so nothing ran. " +
      "The plain style runs such code: --style plain.",
  );
}
