import type { EventEmitter } from "node:events";
import { type FromGuest, type GuestCall, LOOKUP } from "../../protocol/link.ts";
import { after } from "../core/clock.ts";
import { emitAndWait } from "../core/events.ts";
import type { HeaderValues } from "../core/forward-headers.ts";
import { type Limits, MAX_BODY_BYTES, MIB, seconds } from "../core/limits.ts";
import { pacedIfLong } from "../core/pace.ts";
import type { Gate, Spent } from "../gate/gate.ts";
import { type Refusal, refusal, type ToolReply, type Verdict } from "../gate/verdicts.ts";
import type { AnswerQueue } from "./answer-queue.ts";
import { Call, type CallPlace, type CallRecord, type CallStage } from "./call.ts";
import type { CallLog } from "./call-log.ts";
import type { CallEvents, EarlierCall, EarlierCalls } from "./events.ts";
import { Lookups } from "./lookups.ts";

/** No more handlers start while this much waits for the code to read it. */
const MAX_UNREAD_BYTES = 8 * MIB;

/** What a call adds to the client's next request besides its input: its name and ids, and the frame of its result. */
const BLOCK_BYTES = 400;

export interface ClientCall {
  id: number;
  name: string;
  input: Record<string, unknown>;
}

export interface ClientAnswer {
  id: number;
  text: string;
  failed: boolean;
}

export interface CallTableOptions {
  gate: Gate;
  answers: AnswerQueue;
  log: CallLog;
  limits: Limits;
  events: Pick<EventEmitter<CallEvents>, "emit">;
  /** What the link has not yet been able to write. */
  unsentBytes(): number;
}

/**
 * A run's open calls. Each is queued, and then in flight: at the gate or with its handler. From there it is answered,
 * or waits for approval or headers and is queued again, or waits unpublished until a pause publishes it to the client.
 */
export class CallTable {
  readonly #options: CallTableOptions;
  readonly #open = new Map<number, Call>();
  readonly #at: Record<CallPlace, Set<Call>> = {
    queued: new Set(),
    inFlight: new Set(),
    awaitingApproval: new Set(),
    awaitingHeaders: new Set(),
    unpublished: new Set(),
    published: new Set(),
  };
  readonly #lookups = new Lookups((answer, bytes) => {
    this.#options.answers.add(answer, bytes);
    this.dispatch();
  });
  #lastId = 0;
  /** How many answers the code had seen when its event loop last blocked. */
  #blockedAt: number | undefined;

  constructor(options: CallTableOptions) {
    this.#options = options;
  }

  /** Whether the code has seen every answer so far, and can do nothing until it gets another. */
  get isBlocked(): boolean {
    return this.#open.size > 0 && this.#lookups.size === 0 && this.#blockedAt === this.#options.answers.count;
  }

  /** Whether this process has something to do for a call, other than wait for a person or the client. */
  get hasWork(): boolean {
    return this.#at.queued.size + this.#at.inFlight.size > 0;
  }

  get awaitsApproval(): boolean {
    return this.#at.awaitingApproval.size > 0;
  }

  get needsOnlyApproval(): boolean {
    return this.isBlocked && this.#at.awaitingApproval.size === this.#open.size;
  }

  get needsOnlyTheClient(): boolean {
    return this.isBlocked && this.#at.unpublished.size > 0 && !this.hasWork;
  }

  /** The budget used, without the open calls that have no stage: after a takeover those are admitted again. */
  get spent(): Spent {
    const spent = { ...this.#options.gate.spent };
    for (const { stage, admission } of this.#open.values()) {
      if (stage) continue;
      spent.calls--;
      if (admission.kind === "admission") spent.inputBytes -= admission.inputBytes;
    }
    return spent;
  }

  /** Throws if the guest breaks the protocol. */
  receive({ calls, cancelled, consumed, blocked }: FromGuest<"wave">, earlier: EarlierCalls | undefined): void {
    const { answers, events, limits } = this.#options;
    this.#blockedAt = blocked ? consumed : undefined;
    answers.noteConsumed(consumed);
    events.emit("consumed", consumed);
    for (const id of cancelled) {
      this.#close(this.#open.get(id), "cancelled");
      this.#lookups.cancel(id);
      events.emit("cancelled", id);
    }
    for (const each of calls) {
      if (each.id <= this.#lastId) continue; // Sent again on a new link.
      const inFlight = this.#open.size + this.#lookups.size;
      if (inFlight >= limits.callsInFlight) throw new Error("more calls than limits.callsInFlight");
      this.#lastId = each.id;
      const known = earlier?.recall(each);
      if (known) this.#readmit(each, known);
      else if (each.name === LOOKUP) this.#lookups.add(each);
      else this.#admit(each);
    }
  }

  /** Refuses the client's calls that would make a pause too large to answer. Returns whether there were any. */
  refuseWhatDoesNotFit(roomBytes: number): boolean {
    const waiting = this.#at.unpublished.size;
    let leftBytes = roomBytes;
    for (const call of this.#at.unpublished) {
      const bytes = BLOCK_BYTES + (call.admission.kind === "admission" ? call.admission.inputBytes : 0);
      if (bytes <= leftBytes) {
        leftBytes -= bytes;
        continue;
      }
      const message = `${call.record.name} was not called: it needs ${bytes} bytes of the conversation, which has ${Math.max(leftBytes, 0)} left. The client could not send it back, since a request holds ${MAX_BODY_BYTES / MIB} MiB.`;
      this.#answer(call, refusal("RuntimeError", message));
    }
    if (this.#at.unpublished.size === waiting) return false;
    this.dispatch();
    return true;
  }

  /** Sends queued calls through the gate as far as there is room, and sends the guest the answers that are ready. */
  dispatch(): void {
    const { answers, events, gate, limits, unsentBytes } = this.#options;
    const hasBacklog = (): boolean => Math.max(answers.unreadBytes, unsentBytes()) > MAX_UNREAD_BYTES;
    if (this.#lookups.size > 0 && !hasBacklog()) void this.#lookups.answerNext(gate.catalogue);
    for (const call of this.#at.queued) {
      if (this.#at.inFlight.size >= limits.concurrentHandlers || hasBacklog()) break;
      if (call.admission.kind === "refusal") {
        this.#answer(call, call.admission);
        continue;
      }
      this.#move(call, "inFlight");
      this.#startWait([call], limits.toolWaitMs);
      gate
        .pass(call.admission, call, (stage) => this.#beforeEffect(call, stage))
        // An answer is hashed for the audit log.
        .then((verdict) =>
          pacedIfLong(verdict.kind === "reply" ? verdict.bytes : 0, () => this.#follow(call, verdict)),
        );
    }
    if (this.#at.inFlight.size === 0) answers.flush();
    else answers.flushSoon();
    events.emit("activity");
  }

  /** Returns the calls of a pause, and starts their `limits.toolWaitMs`. It sends nothing: the turn does that. */
  publish(): ClientCall[] {
    const calls = [...this.#at.unpublished];
    this.#awaitClient(calls, Date.now() + this.#options.limits.toolWaitMs);
    return calls.map(({ id, record }) => ({ id, name: record.name, input: record.input ?? {} }));
  }

  /**
   * Keeps for the next pause the published calls that `answers` leaves out. The process before may have died after it
   * published them and before it stored the pause, and then no client has seen them.
   */
  unpublishAllBut(answers: ClientAnswer[]): void {
    const answered = new Set(answers.map(({ id }) => id));
    for (const call of this.#at.published) if (!answered.has(call.id)) this.#holdForClient(call);
  }

  /** An answer to a call that has since been cancelled, or has timed out, is ignored. */
  async answerFromClient(answers: ClientAnswer[]): Promise<void> {
    const replies = answers.map(async ({ id, text, failed }) => {
      const call = this.#open.get(id);
      if (call?.place !== "published") return undefined;
      this.#move(call, "inFlight");
      return { call, verdict: await this.#options.gate.reply(call, text, failed) };
    });
    // The answers are queued together, so that they reach the guest in one frame.
    for (const reply of await Promise.all(replies)) {
      if (reply && !reply.call.closed) this.#answer(reply.call, reply.verdict);
    }
    this.#options.answers.flush();
    this.dispatch();
  }

  /** Handlers that start from now on get these headers, and none of an earlier request's. */
  useHeaders(headers: HeaderValues): void {
    this.#options.gate.requestHeaders = headers;
    if (this.#at.awaitingHeaders.size === 0) return;
    for (const call of this.#at.awaitingHeaders) this.#move(call, "queued");
    this.dispatch();
  }

  cancelAll(): void {
    for (const call of this.#open.values()) this.#close(call, "cancelled");
    this.#lookups.cancelAll();
    this.#options.answers.clear();
  }

  /** The calls stay open in the guest for the next process, so the log gets no end for them. */
  handOver(reason: Error): void {
    this.#lookups.cancelAll();
    for (const call of this.#open.values()) {
      this.#move(call, undefined);
      call.close("cancelled", reason);
    }
  }

  #follow(call: Call, verdict: Verdict): void {
    if (call.closed) return;
    if (verdict.kind === "for the client") this.#holdForClient(call);
    else if (verdict.kind === "ask") this.#holdForApproval(call);
    else if (verdict.kind === "needs headers") this.#holdForHeaders(call);
    else this.#answer(call, verdict);
    this.dispatch();
  }

  #admit(given: GuestCall): void {
    const call = new Call(given.id, given.name, this.#options.gate.admit(given));
    this.#move(call, "queued");
    this.#options.log.noteStart(call);
  }

  /** Goes on with a call from the stage at which the process before left it. */
  #readmit(given: GuestCall, earlier: EarlierCall): void {
    const { stage, until = 0 } = earlier;
    const call = new Call(given.id, given.name, this.#options.gate.readmit(given));
    Object.assign(call, { stage, until });
    this.#move(call, "queued");
    this.#options.log.noteReopened(call, earlier);
    if (stage === "started") {
      call.isOutcomeUnknown = true;
      const message = `The outcome of this call to ${given.name} is unknown: the gateway stopped after starting it. It was not made again.`;
      this.#answer(call, refusal("RuntimeError", message));
    } else if (stage === "published") {
      this.#awaitClient([call], until);
    } else {
      call.decided = stage;
    }
  }

  #holdForClient(call: Call): void {
    this.#setStage(call, "allow");
    call.stopWaiting();
    this.#move(call, "unpublished");
  }

  /** No tool wait runs meanwhile. If no request comes, the container's idle clock ends the run. */
  #holdForHeaders(call: Call): void {
    call.stopWaiting();
    // They may have come while the call's stage was being stored.
    this.#move(call, this.#options.gate.requestHeaders ? "queued" : "awaitingHeaders");
  }

  #awaitClient(calls: Call[], until: number): void {
    for (const call of calls) {
      call.wasPublished = true;
      this.#move(call, "published");
      this.#setStage(call, "published", until);
    }
    this.#startWait(calls, until - Date.now());
  }

  /** It gives up its place among the handlers and its tool wait meanwhile, so the other calls go on. */
  async #holdForApproval(call: Call): Promise<void> {
    const { gate, limits } = this.#options;
    call.stopWaiting();
    this.#move(call, "awaitingApproval");
    const until = call.until || Date.now() + limits.approvalWaitMs;
    await this.#beforeEffect(call, "ask", until);
    if (call.closed) return;
    const saveApproval = () => this.#beforeEffect(call, "allow");
    const refused = await gate.overseer.seekApproval(call, { until, signal: call.signal }, saveApproval);
    if (call.closed) return;
    if (refused) this.#answer(call, refused);
    else this.#move(call, "queued");
    this.dispatch();
  }

  #setStage(call: Call, stage: CallStage, until?: number): void {
    call.stage = stage;
    call.until = until;
    this.#options.events.emit("stage", call);
  }

  #beforeEffect(call: Call, stage: CallStage, until?: number): Promise<unknown> | undefined {
    if (call.closed) return undefined;
    this.#setStage(call, stage, until);
    return emitAndWait((waitUntil) => this.#options.events.emit("beforeEffect", call, waitUntil));
  }

  /** The calls share one timer, which is cancelled when the last of them stops waiting. */
  #startWait(calls: Call[], leftMs: number): void {
    const timer = after(leftMs, () => {
      const waitS = seconds(this.#options.limits.toolWaitMs);
      for (const call of calls.filter(({ closed }) => !closed)) {
        // The managed service's words, which models have learned to react to.
        const message = `Calling tool ['${call.record.name}'] timed out (no response after ${waitS}s).`;
        this.#answer(call, { kind: "refusal", raises: "TimeoutError", message, limit: "toolWaitMs" });
      }
      this.dispatch();
    });
    let waiting = calls.length;
    for (const call of calls) call.wait = { cancel: () => void (--waiting === 0 && timer.cancel()) };
  }

  #answer(call: Call, verdict: ToolReply | Refusal): void {
    const { answers, events, gate, log } = this.#options;
    const { id, record } = call;
    if (verdict.kind === "reply") {
      const { text, encoding, bytes, failed } = verdict;
      record.resultBytes = bytes;
      this.#close(call, failed ? "failed" : "answered", text);
      const message =
        failed && gate.catalogue.style === "plain" && `${record.name} failed: ${text.replace(/^Error: /, "")}`;
      answers.add(
        message ? { id, raises: "RuntimeError", message } : { id, text, ...(encoding && { encoding }) },
        bytes,
      );
    } else {
      const { raises, message, limit } = verdict;
      record.error = message;
      log.noteRefusal(call, verdict);
      this.#close(call, limit === "toolWaitMs" ? "timed_out" : "refused");
      answers.add({ id, raises, message }, message.length);
    }
    events.emit("answered", call, answers.count);
  }

  #close(call: Call | undefined, status: CallRecord["status"], result?: string): void {
    if (!call) return;
    this.#move(call, undefined);
    call.close(status);
    this.#options.log.noteEnd(call, result);
  }

  /** A `place` of undefined removes a call that is no longer open. */
  #move(call: Call, place: CallPlace | undefined): void {
    if (call.place) this.#at[call.place].delete(call);
    call.place = place;
    if (place) {
      this.#at[place].add(call);
      this.#open.set(call.id, call);
    } else {
      this.#open.delete(call.id);
    }
  }
}
