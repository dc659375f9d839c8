// The body of a request, from what the code passed.
import { randomUUID } from "node:crypto";
import { isObject } from "../../core/json.ts";
import { stringifyPaced } from "../../core/paced-json.ts";
import { type Node, nodeOf, textOf } from "./document.ts";
import { bytesOf, type FileValue, isFile } from "./files.ts";
import { isJson, JSON_TYPE, MULTIPART, OCTETS } from "./media-types.ts";
import { type Body, styleOf } from "./operation.ts";
import { asItIs, checkedName, entriesOf, itemsOf, type Pair, pairsIn, percentEncoded, scalar } from "./styles.ts";

export interface Payload {
  type: string;
  bytes: Buffer;
}

interface Part {
  name: string;
  content: string | Buffer;
  type?: string | undefined;
  filename?: string;
}

export async function payloadOf(body: Body, value: unknown): Promise<Payload> {
  const { kind, type } = body;
  if (kind === "json") return { type, bytes: Buffer.from(await stringifyPaced(value)) };
  if (kind === "text") return { type, bytes: Buffer.from(value as string) };
  if (kind === "file") {
    const file = value as FileValue;
    return { type: headerValue("content_type", file.content_type ?? type), bytes: bytesOf(file, "body") };
  }
  const fields = entriesOf(value as object);
  if (kind === "multipart") return multipart(fields.flatMap(([name, member]) => partsFor(body, name, member)));
  const pairs = fields.flatMap(([name, member]) => formPairs(name, member, nodeOf(body.encoding[name])));
  return { type, bytes: Buffer.from(pairs.map((pair) => pair.join("=")).join("&")) };
}

/** Throws if the text could end the header, or is more than HTTP can carry. It is not quoted, as it may be a secret. */
export function headerValue(name: string, text: string): string {
  if (/[^\t\x20-\x7e\x80-\xff]/.test(text)) {
    throw new Error(`${name} goes in a header, which can hold no line break and only Latin-1 characters.`);
  }
  return text;
}

/** A field with none of these is written as its content type says, and so an object is JSON. */
const hasStyle = ({ style, explode, allowReserved }: Node): boolean =>
  (style ?? explode ?? allowReserved) !== undefined;

function formPairs(name: string, value: unknown, encoding: Node): Pair[] {
  const asJson = !hasStyle(encoding) && (isObject(value) || isJson(textOf(encoding.contentType)));
  return pairsIn(styleOf(name, encoding, "form"), asJson ? JSON.stringify(value) : value, percentEncoded);
}

function partsFor({ encoding: encodings, fileFields }: Body, name: string, value: unknown): Part[] {
  const encoding = nodeOf(encodings[name]);
  const items = itemsOf(value);
  // The document may list several, or a range such as `image/*`.
  const type = textOf(encoding.contentType).match(/^[^,*]+(?=,|$)/)?.[0];
  if (fileFields.has(name) && items.every(isFile)) {
    return items.map((file) => ({
      name,
      content: bytesOf(file, name),
      type: file.content_type ?? type ?? OCTETS,
      filename: file.filename ?? name,
    }));
  }
  if (hasStyle(encoding)) {
    return pairsIn(styleOf(name, encoding, "form"), value, asItIs).map(([key, content]) => ({ name: key, content }));
  }
  return items.map((item) => ({
    name,
    content: type && isJson(type) ? JSON.stringify(item) : scalar(item),
    type: type ?? (typeof item === "object" ? JSON_TYPE : undefined),
  }));
}

/** `FormData` cannot give a part a type without making it a file, and it rewrites the line ends of a text. */
function multipart(parts: Part[]): Payload {
  const boundary = `callpen-${randomUUID()}`;
  const quoted = (text: string): string => `"${checkedName(text).replace(/["\\\r\n]/g, encodeURIComponent)}"`;
  const chunks = parts.flatMap(({ name, content, type, filename }) => {
    const lines = [
      `--${boundary}`,
      `Content-Disposition: form-data; name=${quoted(name)}${filename === undefined ? "" : `; filename=${quoted(filename)}`}`,
      ...(type ? [`Content-Type: ${headerValue("content_type", type)}`] : []),
    ];
    return [`${lines.join("\r\n")}\r\n\r\n`, content, "\r\n"];
  });
  const bytes = Buffer.concat([...chunks, `--${boundary}--\r\n`].map((chunk) => Buffer.from(chunk)));
  return { type: `${MULTIPART}; boundary=${boundary}`, bytes };
}
