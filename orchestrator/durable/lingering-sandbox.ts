import { HeldSandbox, type SandboxPast } from "../container/held-sandbox.ts";
import { after, type Timer } from "../core/clock.ts";
import { HandedOverError } from "../core/errors.ts";
import type { Run } from "../run/run.ts";
import { isInGuest } from "../run/state.ts";
import type { LinkEnd } from "../sandbox/link.ts";
import type { Pool } from "../sandbox/pool.ts";
import { relink } from "../sandbox/relink.ts";
import type { Sandbox } from "../sandbox/start.ts";
import { LeaseLostError } from "../store/replicas.ts";

/** An unlinked guest outlives its container's expiry by this much, so that the host is the one to end it. */
const LINGER_GRACE_MS = 30_000;
/** The grace covers a deadline that is off by this much, and each frame wakes the guest. */
const DEADLINE_SLACK_MS = 1000;
/** A link that keeps dropping, each time sooner than this, is not going to recover. */
const STEADY_LINK_MS = 10_000;
const MAX_RELINKS = 3;

/** What the sandbox needs of its container's lease. */
export interface LeaseHold {
  readonly epoch: number;
  /** Rejects if the write fails, or if the container is another process's now. */
  save(): Promise<void>;
  /** The sandbox may well be alive, but this process cannot reach it. */
  giveUp(): void;
}

/** A sandbox under `serve`. Its guest waits for a new link when one drops, from this process or the next. */
export class LingeringSandbox extends HeldSandbox {
  readonly #lease: LeaseHold;
  readonly #onRelease: () => void;
  #relinks = 0;
  #linkedAt = 0;
  /** The deadline that the guest was last sent. */
  #toldUntil = 0;
  #renewal: Timer | undefined;
  #renew = (): void => {};

  constructor(pool: Pool, sandbox: Sandbox, lease: LeaseHold, onRelease: () => void, past?: SandboxPast) {
    super(pool, sandbox, past);
    this.#lease = lease;
    this.#onRelease = onRelease;
  }

  /** Tells the guest how long to wait if it is unlinked. A run can outlast any deadline, so it may be `isRolling`. */
  keepFor(ms: number, isRolling: boolean): void {
    if (this.isReleased) return;
    const until = Date.now() + ms;
    this.#renew = () => this.keepFor(isRolling ? ms : Math.max(0, until - Date.now()), isRolling);
    if (Math.abs(until - this.#toldUntil) > DEADLINE_SLACK_MS) {
      this.link.send({ type: "deadline", afterMs: Math.ceil(ms) + LINGER_GRACE_MS });
      this.#toldUntil = until;
    }
    this.#renewal?.cancel();
    if (isRolling) this.#renewal = after(ms / 2, this.#renew);
  }

  override listen(): void {
    this.#linkedAt = performance.now();
    super.listen();
  }

  override attach(run: Run): void {
    this.#relinks = 0;
    super.attach(run);
  }

  override async destroy(): Promise<void> {
    this.release();
    // The write is refused if another process has taken the container, and with it this sandbox.
    const refusal = await this.#lease.save().catch((error: unknown) => error);
    if (refusal instanceof LeaseLostError || refusal instanceof HandedOverError) this.pool.forget(this.sandbox);
    else await this.pool.destroy(this.sandbox);
  }

  protected override release(): void {
    super.release();
    this.#onRelease();
    this.#renewal?.cancel();
  }

  protected override async onLinkEnd(end: LinkEnd): Promise<void> {
    if (performance.now() - this.#linkedAt > STEADY_LINK_MS) this.#relinks = 0;
    try {
      if (!end.guestAtFault && this.#relinks++ < MAX_RELINKS && (await this.#relink())) return;
    } catch {
      if (!this.isReleased) this.#lease.giveUp();
      return;
    }
    await super.onLinkEnd(end);
  }

  async #relink(): Promise<boolean> {
    // A link also ends when another process takes over, and then this write is refused.
    await this.#lease.save();
    const run = this.run && isInGuest(this.run.state) ? this.run.number : 0;
    const found = await relink(this.pool, this.id, { epoch: this.#lease.epoch, run });
    if ("gone" in found) return false;
    const { link } = found.sandbox;
    if (this.isReleased) {
      link.close();
      return false;
    }
    this.link = link;
    this.run?.relink(link, found.hello);
    this.listen();
    this.#toldUntil = 0;
    this.#renew();
    return true;
  }
}
