import { CallpenError } from "../core/errors.ts";

export function invalidRequest(message: string): CallpenError {
  return new CallpenError("invalid_request", message);
}

/** The SDK's tool runner asks for a thread by default, and falls back to whole requests only on this error code. */
export class ThreadUnsupportedError extends CallpenError {
  override readonly details = { error_code: "thread_unsupported_request" };

  constructor() {
    super("invalid_request", "thread: not supported. Send the whole conversation with each request.");
  }
}

/** A failure after which the client must not send the request again by itself. */
export class UnretryableError extends Error {
  constructor(cause: unknown) {
    super("a host tool may have run", { cause });
  }
}
