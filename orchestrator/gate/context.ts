import type { HeaderValues } from "../core/forward-headers.ts";
import type { InRun } from "../observe/events.ts";
import type { HandlerContext } from "../tools/define.ts";

/** What a handler is given. `signal` is its own property, so it can be spread; one getter for all keeps that fast. */
export class Context implements HandlerContext {
  static readonly #SIGNAL = {
    enumerable: true,
    get(this: Context): AbortSignal {
      return this.#call.signal;
    },
  };
  declare readonly signal: AbortSignal;
  readonly tenant: string;
  readonly user: string | undefined;
  readonly runId: string;
  readonly headers: HeaderValues;
  readonly #call: { signal: AbortSignal };

  constructor(call: { signal: AbortSignal }, run: InRun, headers: HeaderValues) {
    this.#call = call;
    this.tenant = run.tenant;
    this.user = run.user;
    this.runId = run.runId;
    this.headers = headers;
    Object.defineProperty(this, "signal", Context.#SIGNAL);
  }
}
