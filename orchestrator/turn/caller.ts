import type { HeaderValues } from "../core/forward-headers.ts";
import type { InTurn } from "../observe/events.ts";
import type { ServerCall } from "./server-calls.ts";

/** Betas that once switched on what callpen does itself, and that an upstream may not know. */
const OUR_BETAS = /^(?:code-execution|advanced-tool-use|files-api|skills)-/;

/** Who sent a request, and what came with it besides its body. */
export interface Caller {
  who: InTurn;
  /** When the request came. */
  askedAt: number;
  traceparent: string | undefined;
  /** The client's `anthropic-*` headers. */
  headers: Record<string, string>;
  /** For the tools that have `forwardHeaders`. They must not be logged or stored. */
  forwardable: HeaderValues;
  idempotencyKey: string | undefined;
  /** The size of the body as it was sent. The request that answers a pause repeats all of it. */
  bodyBytes?: number;
  /** The client sends a call's input back as a JSON string, and escaping can make that twice as long. */
  quotesInputs?: boolean;
  /** Is given the way to ask, from then on, whether sending the request again could repeat a host tool's effect. */
  onTurn?(isUnsafeToRetry: () => boolean): void;
  /** For a client that cannot continue a `pause_turn`. The turn waits out approvals, and has more model calls. */
  waitsToEnd?: boolean;
  /** Its history has replies that callpen has put back, so the client cannot take their thinking out. */
  isRecalled?: boolean;
  /** The turn takes a container at its start, and not only when code is to run. */
  takesContainer?: boolean;
  /** Code that the client wrote itself, as over MCP. The turn runs it and ends, and asks no model. */
  ownCall?: ServerCall;
  /** Must abort when the client is gone. */
  signal: AbortSignal;
}

export function upstreamHeaders({ headers }: Caller): Record<string, string> {
  const { "anthropic-beta": betas = "", ...others } = headers;
  const kept = betas.split(/\s*,\s*/).filter((beta) => beta && !OUR_BETAS.test(beta));
  return kept.length > 0 ? { ...others, "anthropic-beta": kept.join(",") } : others;
}
