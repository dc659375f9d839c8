import { randomUUID } from "node:crypto";
import { access, constants, mkdir, readFile, rename, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { parseExactly } from "../../../protocol/exact-json.ts";
import { CallpenError, parseOrThrow } from "../../core/errors.ts";
import { decodeUtf8, explaining } from "../../core/user-files.ts";
import { FORMAT, type Recording, recordingSchema, VERSION } from "./format.ts";

export async function readRecording(path: string): Promise<Recording> {
  const damaged = `The cassette ${path} is damaged`;
  const bytes = await explaining(`Cannot read the cassette ${path}`, () => readFile(path));
  const text = await explaining(damaged, () => decodeUtf8(bytes));
  const data = await explaining(damaged, () => JSON.parse(text));
  if (data?.format !== FORMAT) throw new CallpenError("invalid_option", `${path} is not a callpen cassette.`);
  if (data.version > VERSION) {
    const versions = `version ${data.version}, and this callpen reads up to ${VERSION}`;
    throw new CallpenError("invalid_option", `The cassette ${path} is from a newer callpen: it has ${versions}.`);
  }
  // A model's call may hold an integer that a JavaScript number would round.
  const { exchanges } = parseExactly(text) as Recording;
  return parseOrThrow(recordingSchema, { ...data, exchanges }, "invalid_option", `${damaged}: `);
}

/** Called before recording, so that nobody pays for a conversation that cannot be saved. */
export function checkWritable(path: string): Promise<void> {
  return explaining(`Cannot write the cassette ${path}`, async () => {
    await mkdir(dirname(path), { recursive: true });
    await access(dirname(path), constants.W_OK);
  });
}

/** The file is the old cassette or the new one, never a part of either. */
export async function writeRecording(path: string, recording: Recording): Promise<void> {
  const draft = `${path}.${randomUUID()}.tmp`;
  const json = `${JSON.stringify(recording, null, 2)}\n`;
  await explaining(`Cannot write the cassette ${path}`, () => writeFile(draft, json, { flush: true }));
  await explaining(`The recording is in ${draft}, since it cannot be moved`, () => rename(draft, path));
}
