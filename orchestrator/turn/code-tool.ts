// The tools that the model is offered. Every word is paid for in every request, and any change voids prompt caches.
import type { Inventory } from "../../protocol/link.ts";
import type { RequestTool } from "../../protocol/messages.ts";
import { type Limits, seconds } from "../core/limits.ts";
import type { Catalogue } from "../tools/catalogue.ts";

/** Without the example, a small model passes arguments by position. */
const ABOUT_FUNCTIONS = `These async functions are already defined, and can be called only from your code. \
Each takes keyword arguments or one dict, and returns a string: use json.loads if it is JSON. \
A failure may come back as text that starts with "Error:". \
Use top-level await, and asyncio.gather for calls that do not depend on each other. \
Their results stay in the sandbox, so do the whole job in one script: call, filter, and print a short summary. \
Example: print(await some_function(name='value'))`;

/** For MCP, where the client's model calls the code tool in either style. */
const ABOUT_PLAIN_FUNCTIONS = `These functions are already defined, and can be called only from your code. \
Their results arrive parsed, and a failure raises. Use asyncio.gather for calls that do not depend on each other. \
Their results stay in the sandbox, so do the whole job in one script: call, filter, and print a short summary.`;

const ABOUT_SEARCH = `More functions are defined than are listed here. \
To find them, run print(search_tools("a few keywords")) first; help(name) shows one in full.`;

const ABOUT_FILES = `Uploaded files are in /workspace/inputs ($INPUT_DIR). \
To give the user a file, save it at the top of /workspace/outputs ($OUTPUT_DIR), which is handed over and emptied after each call.`;

export function aboutPython({ computeMs, outputChars }: Limits, inventory: Inventory | undefined): string {
  return `Runs Python ${inventory?.python ?? 3} in a sandbox with no network. You see only what the code prints. \
Variables and files last from one call to the next, and json and asyncio are imported. \
Each call may compute for ${seconds(computeMs)} s and print ${outputChars} characters.`;
}

export function aboutFunctions({ size, style }: Catalogue): string | false {
  return size > 0 && (style === "plain" ? ABOUT_PLAIN_FUNCTIONS : ABOUT_FUNCTIONS);
}

/** It names no tool and no number, so that deferred tools can come and go within their areas under a cached prompt. */
export function aboutSearch(catalogue: Catalogue): string | false {
  const areas = catalogue.areas();
  return catalogue.hasDeferred && ABOUT_SEARCH + (areas && ` They cover: ${areas}.`);
}

/** `inventory` is what the sandbox has. */
export function codeTool(catalogue: Catalogue, limits: Limits, inventory: Inventory): RequestTool {
  const paragraphs = [
    `${aboutPython(limits, inventory)} ${aboutLibraries(inventory)} ${ABOUT_FILES}`,
    aboutFunctions(catalogue),
    catalogue.signatures(),
    aboutSearch(catalogue),
  ];
  return tool("code_execution", paragraphs.filter(Boolean).join("\n\n"), ["code"], {
    code: { type: "string", description: "The Python source." },
  });
}

function aboutLibraries({ modules, extras }: Inventory): string {
  const names = [...modules, ...extras];
  const has =
    names.length > 0 ? `Besides the standard library it has ${names.join(", ")}` : "It has only the standard library";
  return `${has}; nothing can be installed.`;
}

export function bashTool({ programs }: Inventory): RequestTool {
  const others = programs.filter((name) => name !== "bash");
  const description = `Runs a command in a new bash shell, in the sandbox of code_execution and with its files and limits. \
It has python and the core utilities${others.map((name) => `, ${name}`).join("")}, but not the functions of code_execution.`;
  return tool("bash_code_execution", description, ["command"], { command: { type: "string" } });
}

export function editorTool(): RequestTool {
  const description = `Views, creates or edits a text file under /workspace or /tmp in the sandbox. \
create takes file_text. str_replace takes old_str, which must occur exactly once, and new_str.`;
  return tool("text_editor_code_execution", description, ["command", "path"], {
    command: { type: "string", enum: ["view", "create", "str_replace"] },
    path: { type: "string" },
    view_range: { type: "array", items: { type: "integer" }, description: "First and last line to view, from 1." },
    file_text: { type: "string" },
    old_str: { type: "string" },
    new_str: { type: "string" },
  });
}

function tool(name: string, description: string, required: string[], properties: object): RequestTool {
  return { name, description, input_schema: { type: "object", properties, required } };
}
