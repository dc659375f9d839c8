// JSON of any size, read and written without holding the event loop.
import { createHash, hash } from "node:crypto";
import { JsonReader, type ReadOptions } from "./json-reader.ts";
import { jsonPieces, PIECE_WEIGHT, type Replacer, weighsMoreThan } from "./json-writer.ts";
import { inSteps } from "./pace.ts";

export function parsePaced(bytes: Buffer, options?: ReadOptions): Promise<unknown> {
  return inSteps(new JsonReader(bytes, options).steps());
}

export function isLarge(value: unknown): boolean {
  return weighsMoreThan(value, PIECE_WEIGHT);
}

/** A small value is written before this returns. A large one must not change until it resolves. */
export async function writePaced(
  value: unknown,
  write: (piece: string) => unknown,
  replacer?: Replacer,
): Promise<void> {
  if (!isLarge(value)) return void write(JSON.stringify(value, replacer) ?? "null");
  function* steps(): Generator<unknown, void> {
    for (const piece of jsonPieces(value, replacer)) yield write(piece);
  }
  await inSteps(steps());
}

export async function stringifyPaced(value: unknown, replacer?: Replacer): Promise<string> {
  let text = "";
  await writePaced(value, (piece) => (text += piece), replacer);
  return text;
}

export async function encodePaced(value: unknown): Promise<Buffer> {
  const pieces: Buffer[] = [];
  await writePaced(value, (piece) => pieces.push(Buffer.from(piece)));
  return pieces.length === 1 ? (pieces[0] as Buffer) : Buffer.concat(pieces);
}

export async function jsonBytes(value: unknown, replacer?: Replacer): Promise<number> {
  let bytes = 0;
  await writePaced(value, (piece) => (bytes += Buffer.byteLength(piece)), replacer);
  return bytes;
}

export async function digestOf(value: unknown, replacer?: Replacer): Promise<string> {
  // A history has a digest for each message, and for a short one a `Hash` object costs more than the hashing.
  if (!isLarge(value)) return hash("sha256", JSON.stringify(value, replacer) ?? "null", "base64url");
  const running = createHash("sha256");
  await writePaced(value, (piece) => running.update(piece), replacer);
  return running.digest("base64url");
}
