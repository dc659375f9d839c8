// What each event adds to a run's record: its facts, which are always stored, and its texts, which are content. Pure.
import type { Job, JobKind } from "../../../protocol/link.ts";
import { keyOfUser } from "../../core/identity.ts";
import { OF_THE_RUN, type TextName } from "../../store/history/rows.ts";
import type { Change, RunEnd, RunStart } from "../../store/history/writer.ts";
import { type InRun, type PenEvent, RUN_KINDS } from "../events.ts";

const MAX_TEXT_CHARS = 65_536;
const MAX_PREVIEW_CHARS = 300;
const MAX_ERROR_CHARS = 2000;

/** The code chooses the name of an exception of its own, so only Python's may stand in a reason. */
const BUILT_IN_EXCEPTIONS = new Set(
  `Assertion Attribute Connection FileNotFound Import Indentation Index JSONDecode Key Lookup Memory ModuleNotFound Name
  NotImplemented OS Overflow Permission Recursion Runtime Syntax Timeout Type UnboundLocal UnicodeDecode UnicodeEncode
  Value ZeroDivision`
    .split(/\s+/)
    .map((name) => `${name}Error`),
);

type EventOf<Type> = Extract<PenEvent, { type: Type }>;
export type Text = [callId: number, name: TextName, text: string];

export function startOfRun(run: InRun, kind: JobKind, startedAt: number): RunStart {
  const { runId: id, tenant, user, containerId, model } = run;
  return {
    id,
    tenant,
    user_key: user === undefined ? null : keyOfUser(user),
    user_name: user === undefined ? null : JSON.stringify(user),
    container_id: containerId,
    kind: RUN_KINDS[kind],
    model: model ? JSON.stringify(model) : null,
    started_at: Math.floor(startedAt),
  };
}

export function endOfRun({ outcome, returnCode, stdout, stderr, durationMs, callCount }: EventOf<"run.end">): RunEnd {
  return {
    outcome,
    return_code: returnCode,
    exception: outcome === "raised" ? exceptionIn(stderr) : null,
    duration_us: Math.round(durationMs * 1000),
    output_bytes: Buffer.byteLength(stdout) + Buffer.byteLength(stderr),
    call_count: callCount ?? 0,
  };
}

export function factsOfCall(event: EventOf<`call.${string}`>, nowUs: number): NonNullable<Change["call"]> {
  const [id, tool] = [event.callId, JSON.stringify(event.tool)];
  if (event.type === "call.start") return { id, tool, is_known: Number(event.known), started_us: nowUs };
  if (event.type === "call.end") {
    const { status, limit = null, result = "" } = event;
    return { id, tool, status, limit_name: limit, ended_us: nowUs, result_bytes: Buffer.byteLength(result) };
  }
  const { decision, askedInput, byLabel, scope = null } = event;
  const by = JSON.stringify(event.by);
  const asked = askedInput !== undefined && { asked_bytes: askedInput.length };
  if (decision === "ask") return { id, tool, asked_by: by, ...asked };
  const decider = { decided_by: by, decided_label: JSON.stringify(byLabel) ?? null, scope };
  return { id, tool, decision, ...decider, decided_us: nowUs, ...asked };
}

export function textsOf(event: PenEvent, { withResults }: { withResults: boolean }): Text[] {
  switch (event.type) {
    case "run.start":
      return [[OF_THE_RUN, "code", cutCode(sourceOf(event.job))]];
    case "run.adopted":
      return event.code === undefined ? [] : [[OF_THE_RUN, "code", cutCode(event.code)]];
    case "run.end":
      return (["stdout", "stderr"] as const).flatMap((name): Text[] =>
        event[name] ? [[OF_THE_RUN, name, cut(event[name], MAX_TEXT_CHARS)]] : [],
      );
    case "call.start":
      return event.inputJson === undefined ? [] : [[event.callId, "input", cut(event.inputJson, MAX_PREVIEW_CHARS)]];
    case "call.decision":
      return event.askedInput === undefined ? [] : [[event.callId, "asked", event.askedInput]];
    case "call.end": {
      const { callId, status, result } = event;
      // What a tool says of its own failure reaches the code as a result.
      const error = status === "failed" ? result : event.error;
      if (error !== undefined) return [[callId, "error", cut(error, MAX_ERROR_CHARS)]];
      return withResults && result !== undefined ? [[callId, "result", cut(result, MAX_PREVIEW_CHARS)]] : [];
    }
    default:
      return [];
  }
}

export function cutCode(code: string): string {
  return cut(code, MAX_TEXT_CHARS);
}

/** The first line that is not indented, after the last frame of the traceback. */
function exceptionIn(stderr: string): string | null {
  const lastFrame = stderr.lastIndexOf('  File "');
  const [, name = ""] = /\n(?:json\.decoder\.)?(\w+)(?::|\n)/.exec(stderr.slice(Math.max(lastFrame, 0))) ?? [];
  return BUILT_IN_EXCEPTIONS.has(name) ? name : null;
}

function sourceOf(job: Job): string {
  return "code" in job ? job.code : "bash" in job ? job.bash : JSON.stringify(job.edit, null, 2);
}

function cut(text: string, chars: number): string {
  // Through a buffer, because a slice would keep the whole string alive.
  return text.length <= chars ? text : `${Buffer.from(text.slice(0, chars))}… (${text.length - chars} more characters)`;
}
