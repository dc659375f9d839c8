import { inspect } from "node:util";
import type { z } from "zod";

export type ErrorCode =
  /** An option, flag or config value is wrong. */
  | "invalid_option"
  /** A tool's definition is wrong. */
  | "invalid_tool"
  /** A script or a Messages request is wrong. */
  | "invalid_request"
  | "not_found"
  /** A request or a script is past a size limit. */
  | "too_large"
  /** No backend works, or a sandbox did not start. */
  | "sandbox_unavailable"
  /** Every sandbox is in use, and the queue is full or too slow. */
  | "at_capacity"
  /** The pen or the container was closed, or its lifetime is over. */
  | "closed"
  /** The model's server failed or refused. */
  | "upstream_failed";

/** The root of every error that callpen throws. `code` is stable; the message is for people. */
export class CallpenError extends Error {
  override readonly name = "CallpenError";
  readonly code: ErrorCode;
  /** @internal The `details` of the API's error envelope, by which the SDKs choose an error class. */
  readonly details?: { error_code: string };

  constructor(code: ErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

/** Why work ends in this process while its sandbox lives on, for the next process that takes the container. */
export class HandedOverError extends CallpenError {
  constructor(message = "This gateway no longer holds the container.") {
    super("closed", message);
  }
}

/** The reason of a request whose client no longer wants the work, where it might otherwise come back for it. */
export class CancelledError extends Error {}

export class ContainerNotFoundError extends CallpenError {
  constructor() {
    super("not_found", "Container not found. The provided container has expired or does not exist.");
  }
}

export function messageOf(error: unknown): string {
  if (error instanceof Error) return error.message;
  const message = (error as { message?: unknown } | null)?.message;
  return typeof message === "string" ? message : typeof error === "object" ? inspect(error) : String(error);
}

/** The message of the deepest cause, since "Connection error." says less than the ECONNREFUSED under it. */
export function rootMessageOf(error: unknown): string {
  const cause = (error as Error | undefined)?.cause;
  return (cause instanceof Error && rootMessageOf(cause)) || messageOf(error);
}

/** The first few faults, each with the key that it is about. */
export function describeIssues(issues: readonly { path?: readonly unknown[]; message: string }[]): string {
  const described = issues.slice(0, 3).map(({ path = [], message }) => {
    const key = path.map(String).join(".");
    return key ? `${key}: ${message}` : message;
  });
  return described.join("; ");
}

export function parseOrThrow<Schema extends z.ZodType>(
  schema: Schema,
  value: unknown,
  code: ErrorCode,
  prefix = "",
): z.output<Schema> {
  const parsed = schema.safeParse(value);
  if (parsed.success) return parsed.data;
  throw new CallpenError(code, prefix + describeIssues(parsed.error.issues));
}

/** The stack without the message, which may quote the input, even in lines that look like frames. */
export function stackFrames(error: unknown): string | undefined {
  if (!(error instanceof Error) || typeof error.stack !== "string") return undefined;
  const framesIn = (text: string): string[] => text.match(/^ {4}at .*/gm) ?? [];
  const inMessage = framesIn(`Error: ${error.message}`).length;
  return framesIn(error.stack).slice(inMessage).join("\n");
}
