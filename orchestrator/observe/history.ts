import { type Job, type JobKind, kindOf } from "../../protocol/link.ts";
import { type Decision, type InRun, type Observer, type PenEvent, RUN_KINDS } from "./events.ts";

// The history holds only the latest runs, in memory, so that no code or output is written to disk for the inspector.
const MAX_RUNS = 200;
const MAX_CALLS_SHOWN = 500;
const MAX_TEXT_CHARS = 65_536;
const MAX_PREVIEW_CHARS = 300;
const BEGUN_ELSEWHERE = "# Another gateway process began this run. Only what has happened since is shown.";

interface CallView {
  id: number;
  tool: string;
  /** The start of the input's JSON. */
  input: string;
  /** `running`, `awaiting_approval`, or a finished call's status. */
  status: string;
  decision?: Decision;
  decidedBy?: string;
  error?: string | undefined;
  /** Measured from the start of the run. */
  startMs: number;
  /** How much of `durationMs` it waited for a person. */
  approvalMs?: number;
  durationMs?: number;
  resultBytes: number;
}

interface RunSummaryView {
  id: string;
  tenant: string;
  user: string | undefined;
  containerId: string;
  kind: "python" | "bash" | "editor";
  startedAt: string;
  /** `running`, or how it ended. */
  outcome: string;
  durationMs?: number;
  callCount: number;
  /** What the tools returned, which stayed in the sandbox. */
  toolBytes: number;
  /** What the run printed, which is all that reaches the model. */
  outputBytes: number;
}

interface RunView extends RunSummaryView {
  code: string;
  stdout: string;
  stderr: string;
  /** The run's first calls. `callCount` counts them all. */
  calls: CallView[];
}

interface Entry {
  view: Omit<RunView, "calls">;
  calls: Map<number, CallView>;
  began: number;
}

/** The latest runs, for the inspector. A `tenant` of undefined sees every tenant's. */
export class RunHistory implements Observer {
  readonly #runs = new Map<string, Entry>();

  /** Newest first. */
  list(tenant: string | undefined): RunSummaryView[] {
    const visible = [...this.#runs.values()].filter(({ view }) => tenant === undefined || view.tenant === tenant);
    return visible.reverse().map(({ view: { code: _code, stdout: _stdout, stderr: _stderr, ...summary } }) => summary);
  }

  get(id: string, tenant: string | undefined): RunView | undefined {
    const entry = this.#runs.get(id);
    if (!entry || (tenant !== undefined && entry.view.tenant !== tenant)) return undefined;
    return { ...entry.view, calls: [...entry.calls.values()] };
  }

  note(event: PenEvent): void {
    if (event.type === "run.start") this.#begin(event, kindOf(event.job), sourceOf(event.job));
    if (event.type === "run.adopted" && !this.#runs.has(event.runId)) this.#begin(event, event.kind, BEGUN_ELSEWHERE);
    const entry = "runId" in event ? this.#runs.get(event.runId) : undefined;
    if (!entry) return;
    const { view, calls } = entry;
    const nowMs = performance.now() - entry.began;
    const call = "callId" in event ? calls.get(event.callId) : undefined;
    if (event.type === "run.adopted" || event.type === "run.left") {
      view.outcome = event.type === "run.left" ? "handed_over" : "running";
    } else if (event.type === "run.end") {
      const { outcome, durationMs, stdout, stderr } = event;
      const outputBytes = Buffer.byteLength(stdout) + Buffer.byteLength(stderr);
      Object.assign(view, { outcome, durationMs, outputBytes, stdout: cut(stdout), stderr: cut(stderr) });
    } else if (event.type === "call.start" && ++view.callCount <= MAX_CALLS_SHOWN) {
      const { callId: id, tool } = event;
      const input = cut(event.inputJson ?? "", MAX_PREVIEW_CHARS);
      calls.set(id, { id, tool, input, status: "running", startMs: nowMs, resultBytes: 0 });
    } else if (event.type === "call.decision" && call) {
      if (call.decision === "ask") call.approvalMs = nowMs - call.startMs;
      const status = event.decision === "ask" ? "awaiting_approval" : "running";
      Object.assign(call, { decision: event.decision, decidedBy: event.by, status });
    } else if (event.type === "call.end") {
      const { status, durationMs, error, result = "" } = event;
      const resultBytes = Buffer.byteLength(result);
      view.toolBytes += resultBytes;
      if (call) Object.assign(call, { status, durationMs, resultBytes, error: error && cut(error, MAX_PREVIEW_CHARS) });
    }
  }

  #begin({ runId: id, tenant, user, containerId }: InRun, kind: JobKind, code: string): void {
    const counts = { callCount: 0, toolBytes: 0, outputBytes: 0 };
    const texts = { code: cut(code), stdout: "", stderr: "" };
    const view = {
      id,
      tenant,
      user,
      containerId,
      kind: RUN_KINDS[kind],
      startedAt: new Date().toISOString(),
      outcome: "running",
      ...counts,
      ...texts,
    };
    this.#runs.set(id, { view, calls: new Map(), began: performance.now() });
    if (this.#runs.size > MAX_RUNS) this.#runs.delete(this.#runs.keys().next().value as string);
  }
}

function sourceOf(job: Job): string {
  return "code" in job ? job.code : "bash" in job ? job.bash : JSON.stringify(job.edit, null, 2);
}

function cut(text: string, chars = MAX_TEXT_CHARS): string {
  // Through a buffer, because a slice would keep the whole string alive.
  return text.length <= chars ? text : `${Buffer.from(text.slice(0, chars))}… (${text.length - chars} more characters)`;
}
