// What a cassette keeps of a request to the model, and what it compares. Pure.
import {
  type Block,
  CALL_FOUND_TOOL,
  type Message,
  type MessagesRequest,
  SEARCH_TOOLS,
  SERVER_TOOLS,
} from "../../../protocol/messages.ts";
import { PLAIN_PROMPT_HEAD, plainOutputIn } from "../../core/style.ts";
import type { ModelCall } from "../../upstreams/upstream.ts";
import type { Exchange, RecordedMessage } from "./format.ts";
import { asStored } from "./json.ts";

/** A list of what is kept, since any other field may hold a key, as `mcp_servers` does. */
export const KEPT_FIELDS = new Set(
  "model system tool_choice max_tokens temperature top_p top_k stop_sequences thinking output_config".split(" "),
);
/** Their descriptions, and which of them there are, change from release to release. */
const OUR_TOOLS = new Set<unknown>(SERVER_TOOLS);
/** So do these. A search tool that still has its `type` is the upstream's. */
const OUR_SEARCH_TOOLS = new Set<unknown>([...SEARCH_TOOLS, CALL_FOUND_TOOL]);

export interface RecordedRequest {
  route: Exchange["route"];
  /** Those of `KEPT_FIELDS`, `tools` that the model calls directly, and the client's `code_tools` that only code calls. */
  settings: Record<string, unknown>;
  messages: RecordedMessage[];
}

/** Stored cassettes hold what this gave, so a change here needs the same change in `comparable`. */
export function recordedRequest(route: Exchange["route"], request: MessagesRequest, call: ModelCall): RecordedRequest {
  const settings = Object.fromEntries(Object.entries(request).filter(([key]) => KEPT_FIELDS.has(key)));
  const tools = (request.tools ?? []).filter(
    ({ name, type }) => !OUR_TOOLS.has(name) && (type || !OUR_SEARCH_TOOLS.has(name)),
  );
  const offered = new Set([...OUR_TOOLS, ...tools.map(({ name }) => name)]);
  const code_tools = call.clientTools
    ?.filter(({ name }) => !offered.has(name))
    .map(({ allowed_callers: _callers, cache_control: _marker, ...definition }) => definition);
  return asStored({
    route,
    settings: { ...settings, ...(tools.length > 0 && { tools }), code_tools },
    messages: withPlainBlocks(request.messages),
  });
}

/** Ids become numbers in the order of their first use. Cache markers move, and SDKs differ in the nulls they send. */
function withPlainBlocks(messages: Message[]): RecordedMessage[] {
  const ids = new Map<unknown, string>();
  const numbered = (id: unknown): string => {
    if (!ids.has(id)) ids.set(id, `call_${ids.size + 1}`);
    return ids.get(id) as string;
  };
  const plain = ({ cache_control: _marker, ...block }: Block): Block => ({
    ...(Object.fromEntries(Object.entries(block).filter(([, value]) => value !== null)) as Block),
    ...(block.type.endsWith("tool_use") && { id: numbered(block.id) }),
    ...("tool_use_id" in block && { tool_use_id: numbered(block.tool_use_id) }),
  });
  return messages.map(({ role, content }) => ({
    role,
    content: typeof content === "string" ? [{ type: "text", text: content }] : content.map(plain),
  }));
}

/** The request without the text that depends on the release of callpen or of Python, and not on the user's flow. */
export function comparable({ route, settings, messages }: RecordedRequest): RecordedRequest {
  const ourCalls = new Set<unknown>();
  const settled = (block: Block): Block => {
    if (block.type === "tool_use" && OUR_TOOLS.has(block.name)) ourCalls.add(block.id);
    const plainOutput = plainOutputIn(block.text);
    if (plainOutput !== undefined) return { ...block, text: settledOutput(`${plainOutput}\n`) };
    if (!ourCalls.has(block.tool_use_id) || typeof block.content !== "string") return block;
    return { ...block, content: block.is_error ? "" : settledOutput(block.content) };
  };
  return {
    route,
    settings: withoutPlainPrompt(settings),
    messages: messages.map(({ role, content }) => ({ role, content: content.map(settled) })),
  };
}

/** It stands for the code tool, and changes like that tool's description. */
function withoutPlainPrompt(settings: RecordedRequest["settings"]): RecordedRequest["settings"] {
  const [first, ...others] = Array.isArray(settings.system) ? settings.system : [];
  if (!String(first?.text).startsWith(PLAIN_PROMPT_HEAD)) return settings;
  return { ...settings, system: [{ type: "text", text: PLAIN_PROMPT_HEAD }, ...others] };
}

function settledOutput(output: string): string {
  const frames = /^(Traceback \(most recent call last\):\n)(?: .*\n)+/gm;
  const notices = /^\[\w.*\.\]\n/gm;
  return output
    .replace(frames, "$1")
    .replace(/^\[stderr\]\n[\s\S]*/m, (stderr) =>
      stderr.replace(notices, "").replace(/^\[stderr\]\n(?=\[exit code|$)/, ""),
    )
    .replace(/timed out \(no response after [\d.]+s\)/g, "timed out");
}
