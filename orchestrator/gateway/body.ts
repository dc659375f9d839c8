import { isUtf8 } from "node:buffer";
import type { Context } from "hono";
import { mayHaveLargeInteger, parseExactly } from "../../protocol/exact-json.ts";
import { CallpenError, messageOf } from "../core/errors.ts";
import { isObject } from "../core/json.ts";
import { JsonLimitError, MAX_KEYS } from "../core/json-reader.ts";
import { MAX_BODY_BYTES } from "../core/limits.ts";
import { parsePaced, stringifyPaced } from "../core/paced-json.ts";

/** Room for the deepest input that the gate lets code send, inside a history. */
export const MAX_DEPTH = 200;

const BYTE_ORDER_MARK = Buffer.from("\uFEFF");

export async function readJson(request: Request): Promise<{ json: unknown; bodyBytes: number }> {
  const bytes = await readBytes(request);
  try {
    return { json: await parseBody(bytes), bodyBytes: bytes.length };
  } catch (error) {
    const reason = messageOf(error).toWellFormed();
    throw new CallpenError(
      "invalid_request",
      `The request body is ${error instanceof JsonLimitError ? `${reason}.` : `not JSON: ${reason}`}`,
    );
  }
}

/** For a reply that may be large, as one with a call from code is. */
export async function jsonResponse(c: Context, reply: unknown): Promise<Response> {
  return c.body(await stringifyPaced(reply), 200, { "content-type": "application/json" });
}

async function parseBody(given: Buffer): Promise<unknown> {
  if (!isUtf8(given)) throw new Error("it is not UTF-8.");
  const bytes = given.subarray(0, 3).equals(BYTE_ORDER_MARK) ? given.subarray(3) : given;
  let isInexact = false;
  const parse = (text: string): unknown => {
    isInexact ||= mayHaveLargeInteger(text);
    return JSON.parse(text);
  };
  const body = await parsePaced(bytes, { maxDepth: MAX_DEPTH, maxKeys: MAX_KEYS, parse });
  // Large integers are kept exact only in the history, where the model must find its calls as it made them. Schemas
  // need ordinary numbers.
  if (isInexact && isObject(body) && Array.isArray(body.messages)) {
    body.messages = ((await parsePaced(bytes, { parse: parseExactly })) as typeof body).messages;
  }
  return body;
}

async function readBytes(request: Request): Promise<Buffer> {
  const checkSize = (size: number): void => {
    if (size > MAX_BODY_BYTES) throw new CallpenError("too_large", "The request body is larger than 32 MB.");
  };
  const declared = Number(request.headers.get("content-length"));
  checkSize(declared);
  if (declared > 0) {
    // An HTTP server holds the client to that length, and this way it builds no stream.
    const bytes = Buffer.from(await request.arrayBuffer());
    checkSize(bytes.length);
    return bytes;
  }
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of request.body?.values({ preventCancel: true }) ?? []) {
    size += chunk.length;
    checkSize(size);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}
