import { EventEmitter } from "node:events";
import { onAbort } from "../core/async.ts";
import type { HeldSandbox, Loss, SandboxSource } from "./held-sandbox.ts";

interface SlotEvents {
  /** A new sandbox has come from the source. */
  taken: [];
  lost: [sandbox: HeldSandbox, loss: Loss];
  /** The sandbox has been destroyed or handed over. */
  emptied: [];
}

/** The place for a container's sandbox, which holds one at a time. */
export class SandboxSlot extends EventEmitter<SlotEvents> {
  readonly #source: SandboxSource;
  readonly #closing: AbortSignal;
  #sandbox: HeldSandbox | undefined;
  #stopped: Promise<void> = Promise.resolve();

  constructor(source: SandboxSource, closing: AbortSignal) {
    super();
    this.#source = source;
    this.#closing = closing;
  }

  get sandbox(): HeldSandbox | undefined {
    return this.#sandbox;
  }

  /** Resolves when every sandbox that it has destroyed is gone. */
  get stopped(): Promise<void> {
    return this.#stopped;
  }

  /** Returns its sandbox, or a new one if it is empty. */
  async take(signal: AbortSignal | undefined): Promise<HeldSandbox> {
    this.#closing.throwIfAborted();
    if (this.#sandbox) return this.#sandbox;
    const wanted = new AbortController();
    const listeners = [signal, this.#closing].map((each) => onAbort(each, () => wanted.abort(each?.reason)));
    try {
      const sandbox = await this.#source(wanted.signal);
      this.hold(sandbox);
      sandbox.listen();
      if (wanted.signal.aborted) this.destroy();
      wanted.signal.throwIfAborted();
      this.emit("taken");
      return sandbox;
    } finally {
      for (const stopListening of listeners) stopListening();
    }
  }

  hold(sandbox: HeldSandbox): void {
    this.#sandbox = sandbox;
    sandbox.once("lost", (loss) => this.emit("lost", sandbox, loss));
  }

  destroy(): void {
    this.#stopped = Promise.all([this.#stopped, this.#sandbox?.destroy()]).then(() => {});
    this.#empty();
  }

  handOver(): void {
    this.#sandbox?.handOver();
    this.#empty();
  }

  #empty(): void {
    this.#sandbox = undefined;
    this.emit("emptied");
  }
}
