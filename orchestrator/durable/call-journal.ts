import { hash } from "node:crypto";
import type { GuestCall } from "../../protocol/link.ts";
import { retry } from "../core/retry.ts";
import type { Call } from "../run/call.ts";
import { hasAnswer } from "../run/calls-made.ts";
import type { EarlierCalls } from "../run/events.ts";
import type { Run } from "../run/run.ts";
import type { JournalEntry } from "./checkpoint.ts";

/**
 * After a takeover the guest sends its open calls again. The journal is how the new process tells them from new ones.
 * A call is in it from the gate's decision until the code has seen its answer.
 */
export class CallJournal implements EarlierCalls {
  /** The entries of the process that held the run before. Each stays here until the guest has sent its call again. */
  readonly #inherited: Map<number, JournalEntry>;
  readonly #entries = new Map<number, JournalEntry>();
  /** The calls whose answers the code may not have seen yet, in the order of those answers. */
  readonly #answered: { id: number; count: number }[] = [];

  constructor(inherited: JournalEntry[] = []) {
    this.#inherited = new Map(inherited.map((entry) => [entry.id, entry]));
  }

  get entries(): JournalEntry[] {
    return [...this.#inherited.values(), ...this.#entries.values()];
  }

  /** `save` stores a checkpoint with the entries. While the store is down, a call waits before it has its effect. */
  follow(run: Run, save: () => Promise<void>): void {
    // `retry` gives up at a TypeError, and the call would then have its effect with no checkpoint.
    const trySave = (): Promise<void> => save().catch((cause) => Promise.reject(new Error("not saved", { cause })));
    run.on("stage", (call) => this.#note(call));
    run.on("beforeEffect", (call, waitUntil) => {
      waitUntil(retry(trySave, { shouldRetry: () => !call.closed }).catch(() => {}));
    });
    run.on("answered", (call, count) => this.#noteAnswer(call, count));
    run.on("consumed", (count) => this.#noteConsumed(count));
    run.on("cancelled", (id) => this.#forget(id));
  }

  recall({ id, name, input, inputJson }: GuestCall): JournalEntry | undefined {
    const entry = this.#inherited.get(id);
    if (!entry) return undefined;
    if (entry.digest !== digestOfCall(name, inputJson ?? JSON.stringify(input)))
      throw new Error("a call came again with another input");
    this.#inherited.delete(id);
    this.#entries.set(id, { ...entry, finished: false });
    return entry;
  }

  takeRest(): JournalEntry[] {
    const rest = [...this.#inherited.values()];
    this.#inherited.clear();
    return rest;
  }

  #note({ id, record: { name }, inputJson, stage, until }: Call): void {
    const digest = this.#entries.get(id)?.digest ?? digestOfCall(name, inputJson);
    if (stage) this.#entries.set(id, { id, tool: name, digest, stage, until });
  }

  #noteAnswer({ id, record }: Call, count: number): void {
    const entry = this.#entries.get(id);
    if (!entry) return;
    entry.finished = hasAnswer(record);
    this.#answered.push({ id, count });
  }

  #noteConsumed(consumed: number): void {
    const unseen = this.#answered.findIndex(({ count }) => count > consumed);
    for (const { id } of this.#answered.splice(0, unseen < 0 ? this.#answered.length : unseen)) this.#forget(id);
  }

  #forget(id: number): void {
    this.#entries.delete(id);
    this.#inherited.delete(id);
  }
}

/** The digest of `[name, input]` as JSON. */
function digestOfCall(name: string, inputJson = "null"): string {
  return hash("sha256", `[${JSON.stringify(name)},${inputJson}]`, "base64");
}
