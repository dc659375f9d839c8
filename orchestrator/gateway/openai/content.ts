// Images, files, calls and their results, as blocks. `field` is where the part stands in the request. Pure.
import mime from "mime";
import { parseExactly } from "../../../protocol/exact-json.ts";
import type { Block } from "../../../protocol/messages.ts";
import { isObject } from "../../core/json.ts";
import { JsonLimitError, MAX_KEYS } from "../../core/json-reader.ts";
import { parsePaced } from "../../core/paced-json.ts";
import { isCodeCallId } from "../../turn/blocks.ts";
import { invalidRequest } from "../../turn/refusals.ts";
import { MAX_DEPTH } from "../body.ts";

const DATA_URL = /^data:([^;,]*)[^,]{0,200};base64,/;

export interface FilePart {
  file_id?: string | null | undefined;
  file_data?: string | null | undefined;
  filename?: string | null | undefined;
}

/** callpen never fetches a URL. The model's server may. */
export function imageBlock(url: string, field: string): Block {
  if (/^https?:\/\//i.test(url)) return { type: "image", source: { type: "url", url } };
  const source = base64Source(url, field);
  if (source.media_type.startsWith("image/")) return { type: "image", source };
  throw invalidRequest(`${field}: must be an http or https URL, or a data URL of an image.`);
}

/** The block may hold a file of any type, so it must pass `withAttachments` before a turn gets it. */
export function fileBlock({ file_id, file_data, filename }: FilePart, field: string): Block {
  if (file_id) return { type: "document", source: { type: "file", file_id } };
  if (file_data == null) throw invalidRequest(`${field}: needs file_data or file_id.`);
  const source = base64Source(file_data, field);
  if (["", "application/octet-stream"].includes(source.media_type)) {
    source.media_type = mime.getType(filename ?? "") ?? "application/octet-stream";
  }
  return { type: "document", source, ...(filename && { title: filename }) };
}

/** `field` is that of the call's arguments. */
export async function callOf(
  id: string,
  call: { name: string; arguments?: string | null | undefined },
  field: string,
): Promise<Block> {
  // Nothing reads the input of a call from code again, and it may be large.
  return { type: "tool_use", id, name: call.name, input: isCodeCallId(id) ? {} : await inputOf(call.arguments, field) };
}

export function resultOf(callId: string, blocks: Block[]): Block {
  const content = blocks.every(({ type }) => type === "text") ? blocks.map(({ text }) => text).join("\n") : blocks;
  return { type: "tool_result", tool_use_id: callId, content };
}

/** A model's call may be cut short or malformed, and a client must be able to send back whatever it was given. */
async function inputOf(text: string | null | undefined, field: string): Promise<unknown> {
  const options = { maxDepth: MAX_DEPTH, maxKeys: MAX_KEYS, parse: parseExactly };
  const input = await parsePaced(Buffer.from(text || "{}"), options).catch((error: unknown) => {
    if (error instanceof JsonLimitError) throw invalidRequest(`${field}: is ${error.message}.`);
  });
  return isObject(input) ? input : { invalid_arguments: text };
}

/** From a data URL, or from bare base64. */
function base64Source(text: string, field: string): { type: "base64"; media_type: string; data: string } {
  const [head = "", type = ""] = DATA_URL.exec(text) ?? [];
  const data = text.slice(head.length);
  // Node would skip what is not base64, and the file would be wrong without a word.
  if (/[^\w+/=\s-]/.test(data)) throw invalidRequest(`${field}: must be base64, or a data URL with base64.`);
  return { type: "base64", media_type: /^[\w.+-]+\/[\w.+-]+$/.test(type) ? type.toLowerCase() : "", data };
}
