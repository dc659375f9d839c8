// A call's stream opens with an event id. If the stream breaks, as in a restart, the client sends that id to any
// replica and gets the rest. The id holds all that is needed, so nothing is stored for it.
import { z } from "zod";
import { CallpenError } from "../../core/errors.ts";

/** Clients of earlier revisions take an event without data for a broken message. */
const FIRST_REVISION = "2025-11-25";
/** The official clients try twice, so a gateway has twice this long to come back. */
const RETRY_MS = 3000;

const requestId = z.union([z.string(), z.number()]);
const resumption = z.object({ key: z.string(), id: requestId, progressToken: requestId.optional() });

export type Resumption = z.output<typeof resumption>;

export function canResume(request: Request): boolean {
  return (request.headers.get("mcp-protocol-version") ?? "") >= FIRST_REVISION;
}

export function resumptionIn(eventId: string): Resumption {
  try {
    return resumption.parse(JSON.parse(Buffer.from(eventId, "base64url").toString()));
  } catch {
    throw new CallpenError("invalid_request", "Last-Event-ID: callpen has sent no event with this id.");
  }
}

/** `hangUp` ends the stream without a result, so that the client comes back for it. */
export function withEventId(response: Response, call: Resumption, hangUp: Promise<void>): Response {
  const eventId = Buffer.from(JSON.stringify(call)).toString("base64url");
  const opened = new TransformStream({
    start(stream) {
      stream.enqueue(Buffer.from(`id: ${eventId}\nretry: ${RETRY_MS}\ndata: \n\n`));
      hangUp.then(() => stream.terminate());
    },
  });
  return new Response(response.body?.pipeThrough(opened), response);
}
