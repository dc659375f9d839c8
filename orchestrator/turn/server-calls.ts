// A server call's input as a job for the sandbox, and how that ended as the block that the client gets. Pure.
import { z } from "zod";
import { editRequest, type Job } from "../../protocol/link.ts";
import { type Block, SEARCH_RESULT } from "../../protocol/messages.ts";
import { describeIssues } from "../core/errors.ts";
import type { StoredResult } from "../durable/checkpoint.ts";
import { resultTypeOf } from "./blocks.ts";

export interface ServerCall {
  id: string;
  name: string;
  input: unknown;
}

const EDITOR = "text_editor_code_execution";

const text = z.string().refine((value) => value.isWellFormed(), "has a lone surrogate");

const JOBS = new Map<string, z.ZodType<Job>>([
  ["code_execution", z.object({ code: z.string() })],
  [
    "bash_code_execution",
    z
      .object({ command: text.refine((value) => !value.includes("\0")) })
      .transform(({ command }) => ({ bash: command })),
  ],
  [EDITOR, editRequest.transform((edit) => ({ edit }))],
]);

export function jobOf({ name, input }: ServerCall): { job: Job } | { fault: string } {
  const parsed = (JOBS.get(name) as z.ZodType<Job>).safeParse(input);
  return parsed.success ? { job: parsed.data } : { fault: `${describeIssues(parsed.error.issues)}.` };
}

export function resultBlock({ id, name }: ServerCall, content: Block): Block {
  return { type: resultTypeOf(name), tool_use_id: id, content };
}

/** Only the errors of the editor and of a search have room for a message. */
export function errorBlock(call: ServerCall, errorCode: string, message: string | null = null): Block {
  const resultType = resultTypeOf(call.name);
  const hasMessage = call.name === EDITOR || resultType === SEARCH_RESULT;
  const type = `${resultType}_error`;
  return resultBlock(call, { type, error_code: errorCode, ...(hasMessage && { error_message: message }) });
}

export function runBlock(call: ServerCall, result: StoredResult): Block {
  const { name } = call;
  const { outcome, stdout, stderr, returnCode, fileIds } = result;
  if (name === EDITOR) return editBlock(call, result);
  if (name === "bash_code_execution" && result.hasOversizedFile) return errorBlock(call, "output_file_too_large");
  // The managed service reports 0 when a tool's wait ran out.
  const return_code = outcome === "tool_wait_limit" ? 0 : returnCode;
  const content = fileIds.map((file_id) => ({ type: `${name}_output`, file_id }));
  return resultBlock(call, { type: `${name}_result`, stdout, stderr, return_code, content });
}

function editBlock(call: ServerCall, { edited, outcome, stderr }: StoredResult): Block {
  if (!edited)
    return errorBlock(call, outcome === "compute_limit" ? "execution_time_exceeded" : "unavailable", stderr.trim());
  if (edited.kind === "error") return errorBlock(call, edited.error_code, stderr + edited.error_message);
  const { kind, ...fields } = edited;
  return resultBlock(call, {
    type: `${EDITOR}_${kind}_result`,
    ...fields,
    ...(kind === "view" && { file_type: "text" }),
  });
}
