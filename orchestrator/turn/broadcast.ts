import type { StreamEvent } from "../../protocol/messages.ts";
import { abortable, type Deferred, deferred, onAbort } from "../core/async.ts";
import { UnretryableError } from "./refusals.ts";

/** The events of one turn, for every request that asks for it: a retry that comes early joins the first. */
export class Broadcast {
  /** Asked whenever a listener gets an error: from the turn, or from its own signal, as when the pen closes. */
  isUnsafeToRetry = (): boolean => false;
  readonly #events: StreamEvent[] = [];
  readonly #hasNoListeners = new AbortController();
  #news: Deferred<void> | undefined;
  #end: { error?: unknown } | undefined;
  #listeners = 0;

  /** Aborts when the last listener has left before the end. */
  get hasNoListeners(): AbortSignal {
    return this.#hasNoListeners.signal;
  }

  send(event: StreamEvent): void {
    this.#events.push(event);
    this.#wake();
  }

  end(outcome: { error?: unknown }): void {
    this.#end = outcome;
    this.#wake();
  }

  /** Gives every event from the first on. The caller counts as a listener from now until `signal` aborts. */
  listen(signal: AbortSignal): AsyncGenerator<StreamEvent> {
    this.#listeners++;
    const stopListening = onAbort(signal, () => {
      if (--this.#listeners === 0 && !this.#end) this.#hasNoListeners.abort(signal.reason);
    });
    return this.#read(signal, stopListening);
  }

  async *#read(signal: AbortSignal, stopListening: () => void): AsyncGenerator<StreamEvent> {
    for (let next = 0; next < this.#events.length || !this.#end; ) {
      const event = this.#events[next];
      if (event) {
        next++;
        yield event;
      } else {
        this.#news ??= deferred();
        await abortable(this.#news.promise, signal).catch((error: unknown) => this.#fail(error));
      }
    }
    stopListening();
    if ("error" in this.#end) this.#fail(this.#end.error);
  }

  #fail(cause: unknown): never {
    throw this.isUnsafeToRetry() ? new UnretryableError(cause) : cause;
  }

  #wake(): void {
    this.#news?.resolve();
    this.#news = undefined;
  }
}
