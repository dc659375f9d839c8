import type { Timer } from "../core/clock.ts";
import type { Admission, GateCall } from "../gate/gate.ts";
import type { Refusal } from "../gate/verdicts.ts";

export interface CallRecord {
  name: string;
  /** Undefined if the gate refused the call on arrival. */
  input: Record<string, unknown> | undefined;
  /** `failed`: the handler threw. `refused`: the gate raised in the code. `cancelled`: nobody waited any more. */
  status: "answered" | "failed" | "refused" | "timed_out" | "cancelled";
  /** What was raised in the code, for a call that was refused or timed out. */
  error?: string;
  resultBytes: number;
  durationMs: number;
}

/** How far a call has come past the gate's decision. The names are stored, so they must not change. */
export type CallStage =
  /** It waits for a person's approval. */
  | "ask"
  /** The gate has allowed it. It waits for a pause to publish it, or for a request to bring its headers. */
  | "allow"
  /** Its handler may have run. */
  | "started"
  /** The client may have it. */
  | "published";

/** Where an open call is waiting in this process. Unlike its stage, this is not stored. See `CallTable`. */
export type CallPlace = "queued" | "inFlight" | "awaitingApproval" | "awaitingHeaders" | "unpublished" | "published";

/** One open call on the host. Only its `CallTable` changes it. */
export class Call implements GateCall {
  readonly id: number;
  readonly record: CallRecord;
  readonly admission: Admission | Refusal;
  place: CallPlace | undefined;
  stage: CallStage | undefined;
  /** When its wait for a person or for the client ends. */
  until: number | undefined;
  closed = false;
  wasPublished = false;
  /** An earlier process started its handler. */
  isOutcomeUnknown = false;
  decided?: "allow" | "ask";
  /** The clock of `limits.toolWaitMs`, while it runs. */
  wait: Timer | undefined;
  readonly #began = performance.now();
  #controller: AbortController | undefined;
  #abortReason: Error | undefined;

  constructor(id: number, name: string, admission: Admission | Refusal) {
    this.id = id;
    this.admission = admission;
    const input = admission.kind === "admission" ? admission.input : undefined;
    this.record = { name: name.toWellFormed(), input, status: "cancelled", resultBytes: 0, durationMs: 0 };
  }

  /** Undefined if the gate refused the call on arrival. */
  get inputJson(): string | undefined {
    return this.admission.kind === "admission" ? this.admission.inputJson : undefined;
  }

  /** Whether it has reached its handler or the client, and so may have had its effect. */
  get isSent(): boolean {
    const { admission, wasPublished, isOutcomeUnknown } = this;
    return wasPublished || isOutcomeUnknown || (admission.kind === "admission" && admission.hasHandlerStarted === true);
  }

  /** Made on demand, since an AbortController costs more than the rest of a call. */
  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    if (this.#abortReason) this.#controller.abort(this.#abortReason);
    return this.#controller.signal;
  }

  stopWaiting(): void {
    this.wait?.cancel();
    this.wait = undefined;
  }

  close(status: CallRecord["status"], reason?: Error): void {
    this.closed = true;
    this.stopWaiting();
    this.record.status = status;
    this.record.durationMs = performance.now() - this.#began;
    if (status === "timed_out") this.#abortReason = new DOMException("The wait for this tool ran out.", "TimeoutError");
    if (status === "cancelled") this.#abortReason = reason ?? new DOMException("The call was cancelled.", "AbortError");
    if (this.#abortReason) this.#controller?.abort(this.#abortReason);
  }
}
