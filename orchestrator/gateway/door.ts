// What the doors share. A door is one client API: it translates its requests for `Turns`, and the events back.

import type { Context } from "hono";
import { onAbort } from "../core/async.ts";
import { extend } from "../core/extend.ts";
import type { Limits } from "../core/limits.ts";
import type { Logger } from "../core/logger.ts";
import type { Registry } from "../durable/registry.ts";
import type { Conversations } from "../store/conversations.ts";
import type { Files } from "../store/files.ts";
import type { Caller } from "../turn/caller.ts";
import { UnretryableError } from "../turn/refusals.ts";
import type { Turns } from "../turn/turns.ts";
import type { Env } from "./env.ts";
import { failureOf } from "./errors.ts";
import { forwardableHeaders, whoOf } from "./identity.ts";
import type { LinkConfig } from "./links/settings.ts";
import { eventStream, type SseFormat } from "./sse.ts";

const FORWARDED_HEADERS = ["anthropic-version", "anthropic-beta"];

export interface DoorServices {
  turns: Turns;
  registry: Registry;
  files: Files;
  conversations: Conversations;
  limits: Limits;
  logger: Logger;
  links: LinkConfig;
  /** Aborts when the pen closes. */
  closing: AbortSignal;
}

/** A request's work. The caller's signal aborts when the client is gone or the pen closes. */
type Work<Event> = (caller: Caller) => AsyncIterable<Event>;

export class Door {
  readonly services: DoorServices;
  readonly #underway = new Set<AbortController>();

  constructor(services: DoorServices) {
    this.services = services;
    onAbort(services.closing, () => {
      for (const request of this.#underway) request.abort(services.closing.reason);
    });
  }

  /** The work's events, to be folded into one reply. */
  async *run<Event>(c: Context<Env>, work: Work<Event>, gone = new AbortController()): AsyncGenerator<Event> {
    this.services.closing.throwIfAborted();
    const stopListening = onAbort(c.req.raw.signal, () => gone.abort(c.req.raw.signal.reason));
    const forget = (): void => {
      stopListening();
      this.#underway.delete(gone);
    };
    this.#underway.add(gone);
    onAbort(gone.signal, forget);
    let isUnsafeToRetry = (): boolean => false;
    const onTurn: Caller["onTurn"] = (ask) => {
      isUnsafeToRetry = ask;
    };
    try {
      yield* work(extend(callerOf(c, gone.signal), { onTurn }));
    } catch (cause) {
      // A door can still fail after its turn, as when it stores the reply.
      throw isUnsafeToRetry() && !(cause instanceof UnretryableError) ? new UnretryableError(cause) : cause;
    } finally {
      forget();
    }
  }

  /** The work's events as server-sent events. A failure before the first keeps its HTTP status. */
  async stream<Event>(c: Context<Env>, work: Work<Event>, format: SseFormat<Event>): Promise<Response> {
    const gone = new AbortController();
    const stream = await eventStream({
      events: this.run(c, work, gone),
      format,
      gone,
      failureOf: (error) => failureOf(error, this.services.logger, c.get("requestId")),
    });
    // The last header keeps nginx from holding the events back.
    return c.body(stream, 200, {
      "content-type": "text/event-stream",
      "cache-control": "no-cache",
      "x-accel-buffering": "no",
    });
  }
}

export function callerOf(c: Context<Env>, signal = c.req.raw.signal): Caller {
  const present = FORWARDED_HEADERS.flatMap((name) => (c.req.header(name) ? [[name, c.req.header(name)]] : []));
  return {
    who: extend(whoOf(c), { turnId: c.get("requestId") }),
    askedAt: c.get("askedAt"),
    traceparent: c.req.header("traceparent"),
    headers: Object.fromEntries(present),
    forwardable: forwardableHeaders(c),
    idempotencyKey: c.req.header("idempotency-key"),
    signal,
  };
}
