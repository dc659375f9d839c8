import { stringifyPaced } from "../core/paced-json.ts";
import type { UpstreamFailure } from "../upstreams/upstream.ts";

/** Well within the idle timeouts of proxies, and of the SDKs, which give up after five silent minutes. */
const PING_INTERVAL_MS = 10_000;

/** How one API writes its stream. Each text is a whole frame. */
export interface SseFormat<Event> {
  event(event: Event): string | Promise<string>;
  /** Ends a stream that has failed. */
  failure(failed: UpstreamFailure): string;
  /** By default a comment, which every client ignores. */
  ping?: string;
  /** Ends a stream that has not failed. */
  end?: string;
}

export interface EventStreamOptions<Event> {
  events: AsyncIterator<Event>;
  format: SseFormat<Event>;
  /** Aborts when the client is gone. The stream aborts it too, when its reader cancels. */
  gone: AbortController;
  failureOf(error: unknown): UpstreamFailure;
}

const encoder = new TextEncoder();

export function dataFrame(data: object): string {
  return `data: ${JSON.stringify(data)}\n\n`;
}

/** A frame that is named for its event's type. */
export function namedFrame(event: { type: string }): string {
  return `event: ${event.type}\n${dataFrame(event)}`;
}

/** For an event that may be large, as a call from code is. */
export async function largeNamedFrame(event: { type: string }): Promise<string> {
  return `event: ${event.type}\ndata: ${await stringifyPaced(event)}\n\n`;
}

/** Rejects if there is no first event, so that a refusal keeps its HTTP status. */
export async function eventStream<Event>(options: EventStreamOptions<Event>): Promise<ReadableStream> {
  const { events, format, gone, failureOf } = options;
  const { signal } = gone;
  const first = await format.event((await events.next()).value);
  const ping = format.ping ?? ": ping\n\n";
  let pings: NodeJS.Timeout | undefined;
  const stopPings = (): void => clearInterval(pings);
  signal.addEventListener("abort", stopPings, { once: true });
  return new ReadableStream({
    start(stream) {
      stream.enqueue(encoder.encode(first));
      if (!signal.aborted) pings = setInterval(() => stream.enqueue(encoder.encode(ping)), PING_INTERVAL_MS).unref();
    },
    async pull(stream) {
      try {
        const { done, value } = await events.next();
        if (!done) return stream.enqueue(encoder.encode(await format.event(value)));
        if (format.end) stream.enqueue(encoder.encode(format.end));
      } catch (error) {
        if (signal.aborted) return stream.error(signal.reason);
        stream.enqueue(encoder.encode(format.failure(failureOf(error))));
      }
      stopPings();
      stream.close();
    },
    cancel() {
      gone.abort();
      events.return?.().catch(() => {});
    },
  });
}
