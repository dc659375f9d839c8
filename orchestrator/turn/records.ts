// What is stored of a turn, as JSON. Rows outlive an upgrade, so a field may be added here but never changed.
import type { Block, Usage } from "../../protocol/messages.ts";
import type { ServerCall } from "./server-calls.ts";

/** What a response left open. */
export interface Pause {
  /** The server calls without a result, as the model made them. The client's copies are never run. */
  openCalls: ServerCall[];
  /** The run of the first of them, if it has begun. */
  runId?: string | undefined;
  /** For each `tool_use` id, the call's number in that run. */
  callNumbers: Record<string, number>;
  codeToolDeclared: boolean;
  /** No request that names another user may go on from it. */
  user?: string | undefined;
}

/** A response so far. A retry replays it, and goes on from there. */
export interface Progress {
  /** The `questionOf` the request, once the model has been asked. Without one, as in the first release, any request fits. */
  question?: string | undefined;
  messageId: string;
  model: string;
  content: Block[];
  usage: Usage;
  modelCalls: number;
  containerId?: string | undefined;
  /** The run of the first open server call, if it has begun. */
  runId?: string | undefined;
  /** When this response set out to start that run. Absent if an earlier one did. */
  runAt?: number | undefined;
  /** No request that names another user may replay it or go on with it. */
  user?: string | undefined;
  hostToolRan?: boolean | undefined;
  /** The fields of `message_delta`, once the response is complete. */
  end?: { delta: Record<string, unknown>; [field: string]: unknown } | undefined;
}
