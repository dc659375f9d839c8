import type { StreamEvent } from "../../protocol/messages.ts";
import { abortable } from "../core/async.ts";
import { keepAlive } from "../core/clock.ts";
import { Broadcast } from "./broadcast.ts";
import type { Question } from "./changed-request.ts";

/** Two requests with one `id` are about the same pause or idempotency key. The rest is what they say. */
export interface RequestIdentity {
  id: string;
  user: string | undefined;
  digest: string;
  question: Question;
}

async function saySame(one: RequestIdentity, other: RequestIdentity): Promise<boolean> {
  return one.user === other.user && one.digest === other.digest && (await one.question()) === (await other.question());
}

/** The turns that this process is working on. A retry that comes early joins the first request, and runs nothing. */
export class TurnsUnderway {
  readonly #byId = new Map<string, { broadcast: Broadcast; identity: RequestIdentity; done: Promise<void> }>();
  readonly #all = new Set<Promise<void>>();

  /** `identity` is absent for a request that cannot be told from a new one. */
  async *join(
    identity: RequestIdentity | undefined,
    signal: AbortSignal,
    run: (broadcast: Broadcast) => Promise<void>,
  ): AsyncGenerator<StreamEvent> {
    for (
      let earlier = identity && this.#byId.get(identity.id);
      identity && earlier;
      earlier = this.#byId.get(identity.id)
    ) {
      const isSame = await saySame(earlier.identity, identity);
      if (this.#byId.get(identity.id) !== earlier) continue;
      if (isSame && !earlier.broadcast.hasNoListeners.aborted) return yield* earlier.broadcast.listen(signal);
      // One that is being given up, or that says something else, has to end first.
      await abortable(earlier.done, signal);
    }

    const broadcast = new Broadcast();
    const events = broadcast.listen(signal);
    const done = keepAlive(run(broadcast))
      .then(
        () => ({}),
        (error: unknown) => ({ error }),
      )
      .then((outcome) => {
        this.#all.delete(done);
        if (identity) this.#byId.delete(identity.id);
        broadcast.end(outcome);
      });
    this.#all.add(done);
    if (identity) this.#byId.set(identity.id, { broadcast, identity, done });
    yield* events;
  }

  async settled(): Promise<void> {
    while (this.#all.size > 0) await Promise.all(this.#all);
  }
}
