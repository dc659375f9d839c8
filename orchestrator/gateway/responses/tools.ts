// A request's tools as those of a Messages request. Pure.
import type { MessagesRequest, RequestTool } from "../../../protocol/messages.ts";
import { invalidRequest } from "../../turn/refusals.ts";
import { PYTHON_ONLY } from "../../turn/request-tools.ts";
import { type ToolChoice, toolChoiceOf, toolOf } from "../openai/options.ts";
import type { ResponseRequest, Tool } from "./schema.ts";

/** No item could show a bash command or an edit. */
const CODE_TOOL = { type: PYTHON_ONLY, name: "code_execution" };

/** How code is shown. Clients refuse the items of a tool that they did not ask for. */
export interface View {
  code: "program" | "code_interpreter_call" | undefined;
  /** The functions whose calls may name a program as their caller. */
  programmatic: Set<string>;
}

const isProgrammatic = (tool: Tool): boolean =>
  tool.type === "function" && tool.allowed_callers?.includes("programmatic") === true;

export function viewOf({ tools }: ResponseRequest): View {
  const has = (type: Tool["type"]): boolean => tools?.some((tool) => tool.type === type) === true;
  return {
    // With both tools it is a program, since nobody knows at its start whether it will call a function.
    code: has("programmatic_tool_calling") ? "program" : has("code_interpreter") ? "code_interpreter_call" : undefined,
    programmatic: new Set(tools?.filter(isProgrammatic).map(nameOf)),
  };
}

export function toolFieldsOf(request: ResponseRequest, view: View): Pick<MessagesRequest, "tools" | "tool_choice"> {
  const { tool_choice: choice, parallel_tool_calls: isParallel } = request;
  const given = request.tools ?? [];
  const first = given.findIndex(isProgrammatic);
  if (first >= 0 && view.code !== "program") {
    throw invalidRequest(`tools.${first}.allowed_callers: "programmatic" needs the tool programmatic_tool_calling.`);
  }
  if (first >= 0 && isParallel === false) {
    throw invalidRequest("parallel_tool_calls: false is not supported when a program can call a function.");
  }
  // Both code tools are one tool to the model.
  const firstCodeTool = given.find(({ type }) => type !== "function");
  const allowed = choice?.type === "allowed_tools" ? new Set(choice.tools.map(nameOf)) : undefined;
  const tools = given
    .filter((tool) => (tool.type === "function" || tool === firstCodeTool) && (allowed?.has(nameOf(tool)) ?? true))
    .map(requestToolOf);
  return {
    tools: tools.length > 0 ? tools : undefined,
    tool_choice: toolChoiceOf(choice && choiceOf(choice), tools.length === 0 || isParallel),
  };
}

function nameOf(tool: { type: string; name?: string }): string {
  return tool.name ?? CODE_TOOL.name;
}

function requestToolOf(tool: Tool): RequestTool {
  if (tool.type !== "function") return CODE_TOOL;
  if (!isProgrammatic(tool)) return toolOf(tool);
  return {
    // The gate checks each input from code, so `strict` has nothing to add there, and a turn refuses it.
    ...toolOf({ ...tool, strict: false }),
    ...(tool.defer_loading && !tool.allowed_callers?.includes("direct") && { defer_loading: true }),
  };
}

function choiceOf(choice: NonNullable<ResponseRequest["tool_choice"]>): ToolChoice {
  if (choice.type === "allowed_tools") return choice.mode;
  const { type } = choice;
  return type === "none" || type === "auto" || type === "required" ? type : { name: nameOf(choice) };
}
