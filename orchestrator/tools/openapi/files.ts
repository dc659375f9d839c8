// How code passes a file, since a tool's input is JSON. Pure.
import { isObject } from "../../core/json.ts";
import type { JsonSchema } from "../json-schema.ts";

export interface FileValue {
  text?: string;
  base64?: string;
  filename?: string;
  content_type?: string;
}

const STRING = { type: "string" };
const holding = (key: string): JsonSchema => ({
  type: "object",
  properties: { [key]: STRING, filename: STRING, content_type: STRING },
  required: [key],
  additionalProperties: false,
});

/** Never a bare string, which could as well be a path, the text or its base64. */
export const FILE: JsonSchema = { anyOf: [holding("text"), holding("base64")] };

export function isFile(value: unknown): value is FileValue {
  return isObject(value) && typeof (value.text ?? value.base64) === "string";
}

export function bytesOf({ text, base64 = "" }: FileValue, field: string): Buffer {
  if (text !== undefined) return Buffer.from(text);
  // Node would skip what it cannot read, and send a damaged file.
  if (/[^A-Za-z\d+/=\r\n_-]|=[^=\r\n]/.test(base64)) {
    throw new Error(`${field}: its base64 is not valid. Write base64.b64encode(data).decode().`);
  }
  return Buffer.from(base64, "base64");
}
