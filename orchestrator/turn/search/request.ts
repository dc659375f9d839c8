// Whether a request uses the managed tool search, and what the managed service refuses in one that does. Pure.
import { type Block, type MessagesRequest, type RequestTool, SEARCH_TOOLS } from "../../../protocol/messages.ts";
import { isObject } from "../../core/json.ts";
import { allBlocks, isSearchCall, isSearchResult, isToolResult } from "../blocks.ts";
import { invalidRequest } from "../refusals.ts";
import { asksForCode, isCustom } from "../request-tools.ts";

/** The managed service's limit. */
const MAX_DEFERRED = 10_000;
const VERSION = "20251119";

export const isSearchTool = ({ type }: RequestTool): boolean => type?.startsWith("tool_search_tool_") === true;
export const isDeferred = (tool: RequestTool): boolean => tool.defer_loading === true && isCustom(tool);
export const isReference = ({ type }: Block): boolean => type === "tool_reference";

export function usesToolSearch({ tools, messages }: MessagesRequest): boolean {
  if (tools?.some((tool) => isSearchTool(tool) || isDeferred(tool))) return true;
  return allBlocks(messages).some((block) => isSearchCall(block) || isSearchResult(block) || referencesIn(block)[0]);
}

/** Whether it has something that only the upstream's own search could serve, such as a deferred toolset. */
export function needsUpstreamSearch({ tools, messages, resumption }: MessagesRequest): boolean {
  const defersOthers = tools?.some((tool) => !isCustom(tool) && !isSearchTool(tool) && defersAnything(tool));
  const changesTools = allBlocks(messages).some(({ type }) => type === "tool_addition" || type === "tool_removal");
  return Boolean(defersOthers || changesTools || resumption);
}

/** A toolset has it in nested settings. */
function defersAnything(settings: unknown): boolean {
  if (typeof settings !== "object" || settings === null) return false;
  return (settings as RequestTool).defer_loading === true || Object.values(settings).some(defersAnything);
}

export function checkToolSearch({ tools: given, messages }: MessagesRequest): void {
  const tools = given ?? [];
  const deferred = tools.filter((tool) => tool.defer_loading === true).length;
  // A tool that code can call implies the code tool, which is not deferred.
  if (deferred > 0 && deferred === tools.length && !asksForCode(tools)) {
    throw invalidRequest("At least one tool must have defer_loading=false. All tools cannot be deferred.");
  }
  if (deferred > MAX_DEFERRED) throw invalidRequest(`tools: ${MAX_DEFERRED} at most may have defer_loading=true.`);
  for (const [index, tool] of tools.entries()) {
    const fault = faultOf(tool);
    if (fault) throw invalidRequest(`tools.${index}.${fault}.`);
  }
  const names = new Set<unknown>(tools.flatMap(({ name }) => name ?? []));
  for (const block of allBlocks(messages)) {
    const unknown = referencesIn(block).find(({ tool_name: name }) => !names.has(name));
    if (unknown) {
      const name = typeof unknown.tool_name === "string" ? unknown.tool_name : "";
      throw invalidRequest(`Tool reference '${name}' not found in available tools`);
    }
  }
}

function faultOf(tool: RequestTool): string | undefined {
  const { type, name, defer_loading: isDeferred, cache_control: marker } = tool;
  if (typeof (isDeferred ?? false) !== "boolean") return "defer_loading: must be true or false";
  if (isDeferred && marker) return "cache_control: cannot be set on a tool with defer_loading=true";
  if (isSearchTool(tool)) {
    const own = SEARCH_TOOLS.find((each) => type === each || type === `${each}_${VERSION}`);
    if (!own) return `type: ${type} is none of ${SEARCH_TOOLS.map((each) => `${each}_${VERSION}`).join(", ")}`;
    return name === own ? undefined : `name: must be "${own}"`;
  }
  return undefined;
}

/** Those of a search's result, or of a client's. */
export function referencesIn(block: Block): Block[] {
  if (isToolResult(block)) return Array.isArray(block.content) ? block.content.filter(isReference) : [];
  if (!isSearchResult(block) || block.content.type !== "tool_search_tool_search_result") return [];
  const { tool_references: references } = block.content;
  if (Array.isArray(references) && references.every((each) => isObject(each) && each.type === "tool_reference")) {
    return references;
  }
  throw invalidRequest(`The tool_references of \`${block.tool_use_id}\` must be a list of tool_reference blocks.`);
}
