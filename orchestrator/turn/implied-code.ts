// What `code: true` adds to a request. It takes nothing away: what cannot go with code stays as the client sent it.
import { type MessagesRequest, type RequestTool, SERVER_TOOLS } from "../../protocol/messages.ts";
import { paced } from "../core/pace.ts";
import type { Style } from "../core/style.ts";
import type { Rule } from "../gate/policy.ts";
import { blocksOf, isCallFromCode } from "./blocks.ts";
import { CURRENT_CALLER, clientTool, faultOf, isCustom } from "./request-tools.ts";

export function hasOutputFormat({ output_config: config }: MessagesRequest): boolean {
  return Boolean((config as { format?: unknown } | null)?.format);
}

/** Whether this request can have code that it did not ask for. */
export function impliesCode(request: MessagesRequest, style: Style): boolean {
  const { tools, tool_choice: choice, messages } = request;
  if (tools?.some((tool) => isCustom(tool) && SERVER_TOOLS.some((name) => name === tool.name))) return false;
  if (style === "managed") return true;
  const lastReply = messages.findLast(({ role }) => role === "assistant");
  const isPaused = lastReply !== undefined && blocksOf(lastReply).some(isCallFromCode);
  // The plain prompt asks for a script, and the model would answer with one that nothing may run.
  return !hasOutputFormat(request) && (isPaused || choice?.type !== "none");
}

/** The request's tools. Each that names no callers gets code as one, if code could call it. */
export async function withCallersFromCode(
  { tools, tool_choice: choice }: MessagesRequest,
  ruleFor: (tool: { name: string }) => Rule,
): Promise<RequestTool[]> {
  // Code may make several calls at once.
  if (choice?.disable_parallel_tool_use) return tools ?? [];
  const widened: RequestTool[] = [];
  for (const tool of tools ?? []) {
    const isOpen = isCustom(tool) && !tool.allowed_callers && !faultOf(tool);
    // A forced tool must be one that the model can call itself, whatever the style and the hooks.
    const isWanted = isOpen && tool.name !== choice?.name && ruleFor({ name: tool.name as string }).action !== "deny";
    const isCallable = isWanted && (await paced(() => hasReadableSchemas(tool)));
    widened.push(isCallable ? { ...tool, allowed_callers: ["direct", CURRENT_CALLER] } : tool);
  }
  return widened;
}

function hasReadableSchemas(tool: RequestTool): boolean {
  try {
    clientTool(tool, 0);
    return true;
  } catch {
    return false;
  }
}
