// An HTTP reply as the code receives it.
import { isUtf8 } from "node:buffer";
import { essenceOf, isJson, isText } from "./media-types.ts";
import type { Responses } from "./responses.ts";

export interface Reply {
  status: number;
  headers: Headers;
  bytes: Buffer;
}

/** JSON stays the text that the service sent, so that no integer is rounded. */
export function resultOf({ headers, bytes }: Reply, { contents, returns }: Responses): string | Buffer {
  if (bytes.length === 0) return returns === "json" ? "null" : returns === "bytes" ? bytes : "";
  const type = headers.get("content-type") ?? "";
  const charset = /;\s*charset="?([\w-]+)/i.exec(type)?.[1];
  const documented = contents.find((each) => essenceOf(each.type) === essenceOf(type))?.kind;
  const isTextual = documented ? documented !== "bytes" : type ? charset || isText(type) : returns !== "bytes";
  const text = isTextual ? decode(bytes, charset) : undefined;
  if (text === undefined) return bytes;
  return returns === "text" && isJson(type) ? unquoted(text) : text;
}

/** The result with its status and some of its headers, as JSON. */
export function withHeaders(reply: Reply, result: string | Buffer, names: string[]): string {
  const { status, headers } = reply;
  const wanted = new Set(names.map((name) => name.toLowerCase()));
  // A cookie is a credential.
  const shown = Object.fromEntries([...headers].filter(([name]) => wanted.has(name) && name !== "set-cookie"));
  const text = typeof result === "string" ? result : result.toString("base64");
  const isJsonAlready = typeof result === "string" && isJson(headers.get("content-type") ?? "");
  const body = reply.bytes.length === 0 ? "null" : isJsonAlready ? text : JSON.stringify(text);
  return `{"status":${status},"headers":${JSON.stringify(shown)},"body":${body}}`;
}

/** Undefined if a character would be lost. The code then gets the bytes. */
function decode(bytes: Buffer, charset = "utf-8"): string | undefined {
  try {
    return new TextDecoder(charset, { fatal: true }).decode(bytes);
  } catch {
    return isUtf8(bytes) ? bytes.toString() : undefined;
  }
}

/** Some services say JSON and send the bare text. */
function unquoted(text: string): string {
  try {
    return text.startsWith('"') ? JSON.parse(text) : text;
  } catch {
    return text;
  }
}
