// A server call's result as the model reads it. The text depends on nothing but the two blocks. Pure.
import { type Block, CALL_FOUND_TOOL, type ServerResult, type ToolUse } from "../../protocol/messages.ts";
import { isObject } from "../core/json.ts";
import { isSearchCall, modelIdOf, unwrapMisdirected } from "./blocks.ts";
import { referencesIn } from "./search/request.ts";

const ERROR_TEXTS = new Map(
  Object.entries({
    invalid_tool_input: "Nothing was run: the input was incomplete, too large, or did not match the tool's schema.",
    unavailable: "The tool is unavailable.",
    too_many_requests: "The tool is busy. Try again later.",
    execution_time_exceeded: "The time limit ran out.",
    output_file_too_large: "The command ran, but a file in $OUTPUT_DIR was too large to hand over (limits.fileBytes).",
  }),
);

export function resultForModel(call: ToolUse, result: ServerResult | undefined): Block {
  // A result is missing only when tokens are counted for a conversation that is paused.
  const { text, failed } = result ? describe(call, result.content) : { text: "[still running]", failed: false };
  const references = result && !failed ? referencesIn(result) : [];
  return {
    type: "tool_result",
    tool_use_id: modelIdOf(call.id),
    content: references.length > 0 ? references : text,
    ...(failed && { is_error: true }),
    ...(result?.cache_control ? { cache_control: result.cache_control } : {}),
  };
}

function describe(call: ToolUse, content: Block): { text: string; failed: boolean } {
  const misdirected = unwrapMisdirected(call);
  if (misdirected?.name === CALL_FOUND_TOOL) {
    const text = misdirected.unknown
      ? "Nothing was called: name must be that of a tool that a search found, and all of its arguments must be in input."
      : "That tool cannot be called directly, only from code.";
    return { text, failed: true };
  }
  if (misdirected?.unknown) {
    const cure = "Use one of the tools that you were given. To run Python, call code_execution.";
    return { text: `There is no tool named ${misdirected.name}. ${cure}`, failed: true };
  }
  if (misdirected) {
    const cure = "Call code_execution with Python code that awaits it, and print what you need.";
    return { text: `${misdirected.name} cannot be called directly, only from code. ${cure}`, failed: true };
  }
  if (typeof content.error_code === "string") {
    const explanation = content.error_message ?? ERROR_TEXTS.get(content.error_code) ?? "";
    return { text: `Error: ${content.error_code}. ${explanation}`.trim(), failed: true };
  }
  // The text is shown only if there is no reference.
  if (isSearchCall(call)) return { text: "No tool matches. Try other words.", failed: false };
  if (call.name !== "text_editor_code_execution") return { text: describeRun(content), failed: false };
  const { command, path } = isObject(call.input) ? call.input : {};
  const isOutput = command === "create" && /^(?:\$\{?OUTPUT_DIR|(?:\/workspace\/|\.\/)?outputs\/)/.test(String(path));
  const reminder = isOutput ? " The user gets it only after a call that runs code or bash, so make one." : "";
  return { text: describeEdit(content) + reminder, failed: false };
}

function describeEdit(edit: Block): string {
  if (edit.type.endsWith("create_result"))
    return edit.is_file_update ? "The file was replaced." : "The file was created.";
  if (edit.type.endsWith("str_replace_result")) {
    const header = `@@ -${edit.old_start},${edit.old_lines} +${edit.new_start},${edit.new_lines} @@`;
    return [header, ...(Array.isArray(edit.lines) ? edit.lines : [])].join("\n");
  }
  const { content, num_lines: count, start_line: first, total_lines: total } = edit;
  const range = `[lines ${first} to ${Number(first) + Number(count) - 1} of ${total}; view_range shows others]\n`;
  const text = `${Number(count) < Number(total) ? range : ""}${content ?? ""}`;
  return text.trim() ? text : "[the file is empty or blank]";
}

export function describeRun({ type, stdout, stderr, return_code: code, content: files }: Block): string {
  const handedOver = Array.isArray(files) && files.length > 0 && `[files handed to the user: ${files.length}]`;
  const cure = type === "code_execution_result" && cureForMissingAwait(String(stderr));
  const parts = [stdout, stderr && `[stderr]\n${stderr}`, code && `[exit code ${code}]`, handedOver, cure]
    .filter(Boolean)
    .map(String);
  const text = parts.map((part, at) => (at < parts.length - 1 && !part.endsWith("\n") ? `${part}\n` : part)).join("");
  return text.trim() ? text : "[no output]";
}

/** Small models take Python's warning for the function's result. Running all of the code again could repeat an effect. */
function cureForMissingAwait(stderr: string): string | undefined {
  const name = /RuntimeWarning: coroutine '(\w+)' was never awaited/.exec(stderr)?.[1];
  return name && `[A call of ${name} had no await, so it alone did not run. Run it as print(await ${name}(...))]`;
}
