// Requests through a client of the `openai` package. It drops two things that we need, so we watch for them on the way:
// an error's body unless that has a field `error`, and how a stream ended.

import { onAbort } from "../../core/async.ts";
import { isObject } from "../../core/json.ts";
import { withBodyWritten } from "../large-body.ts";
import { fromSdkError } from "../sdk-errors.ts";
import type { ModelCall } from "../upstream.ts";
import { DONE } from "./chunk.ts";
import type { ChatRequest } from "./request.ts";

/** Typed by its shape, so that callpen's types do not need the `openai` package. */
export interface OpenAIClient {
  chat: { completions: { create(...parameters: never[]): unknown } };
  models: { list(...parameters: never[]): unknown };
}

/** Room for an error's JSON, and the end after it. */
const TAIL_BYTES = 8192;

const watched = new WeakSet<OpenAIClient>();
const errorBodies = new WeakMap<object, unknown>();

/** The client may be the application's own, so the errors that it makes stay as they are. */
export function watchErrors(client: OpenAIClient): void {
  const { makeStatusError: make } = client as { makeStatusError?: (...parameters: unknown[]) => object };
  if (!make || watched.has(client)) return;
  watched.add(client);
  const makeStatusError = (status: unknown, body: unknown, ...rest: unknown[]): object => {
    const error = make.call(client, status, body, ...rest);
    errorBodies.set(error, body);
    return error;
  };
  Object.assign(client, { makeStatusError });
}

/** The chunks of one reply, and then `DONE` if the server sent that. */
export async function* chunksFrom(client: OpenAIClient, body: ChatRequest, call: ModelCall): AsyncGenerator<unknown> {
  // The SDK never takes its listener off a signal, and a turn's signal serves many calls.
  const thisCall = new AbortController();
  const stopListening = onAbort(call.signal, () => thisCall.abort());
  try {
    const options = await withBodyWritten(optionsFor({ ...call, signal: thisCall.signal }), body, client);
    const pending = client.chat.completions.create(body as never, options as never);
    const response = (pending as { asResponse?(): Promise<Response> }).asResponse?.();
    const [tail, chunks] = await Promise.all([response?.then(watchTail), pending as Promise<AsyncIterable<unknown>>]);
    yield* chunks;
    yield* unreadIn(tail?.() ?? "");
  } catch (error) {
    if (!call.signal.aborted) throw fromSdkError(error, errorBodies.get(error as object));
  } finally {
    stopListening();
  }
  call.signal.throwIfAborted();
}

export async function modelPageFrom(client: OpenAIClient, call: ModelCall): Promise<unknown> {
  try {
    return await client.models.list(optionsFor(call) as never);
  } catch (error) {
    call.signal.throwIfAborted();
    throw fromSdkError(error, errorBodies.get(error as object));
  }
}

/** The client's `anthropic-*` headers mean nothing here. */
function optionsFor({ signal, mayRetry }: ModelCall): object {
  return { signal, ...(!mayRetry && { maxRetries: 0 }) };
}

/** Returns the function that gives the last of what the SDK has read. */
function watchTail(response: Response): () => string {
  let tail = Buffer.alloc(0);
  const watcher = new TransformStream<Uint8Array, Uint8Array>({
    transform(bytes, next) {
      tail = Buffer.concat([tail, bytes]).subarray(-TAIL_BYTES);
      next.enqueue(bytes);
    },
  });
  if (response.body instanceof ReadableStream && !response.body.locked) {
    Object.defineProperty(response, "body", { value: response.body.pipeThrough(watcher) });
  }
  return () => tail.toString();
}

/** Older llama.cpp sends a failure in a line that starts with `error:`, and some proxies as a 200 that is no stream. */
function* unreadIn(tail: string): Generator<unknown> {
  const line = /^error: ?(.*)/m.exec(tail)?.[1];
  const said = parsed(line ?? tail);
  if (line !== undefined || (isObject(said) && !said.choices)) throw fromSdkError({ error: said ?? (line || "error") });
  if (/^data: ?\[DONE\]/m.test(tail)) yield DONE;
}

function parsed(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
