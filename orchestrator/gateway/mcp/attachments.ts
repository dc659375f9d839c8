// A run's output files as the content blocks of an MCP result.
import { isUtf8 } from "node:buffer";
import { pathToFileURL } from "node:url";
import mime from "mime";
import type { OutputFile } from "../../container/local-files.ts";
import { MIB } from "../../core/limits.ts";
import { imageTypeOf } from "../images.ts";
import { isShownInline } from "../send-file.ts";

/** For all of a result's files as JSON. The SDK's client ends its session at a message of 10 MiB. */
const MAX_SENT_BYTES = 5 * MIB;

type FileBlock =
  | { type: "image"; mimeType: string; data: string }
  | { type: "resource"; resource: { uri: string; mimeType: string } & ({ text: string } | { blob: string }) };

export class Attachments {
  readonly blocks: FileBlock[] = [];
  /** A line for each file, since an image block has no name. */
  readonly notices: string[] = [];
  #roomBytes = MAX_SENT_BYTES;

  /** Throws if the file neither fits in the result, nor has been saved on the host, nor has a `route` to get it from. */
  async add(file: OutputFile, route?: string): Promise<void> {
    const block = file.size <= this.#roomBytes && (await blockOf(file));
    const bytes = block ? Buffer.byteLength(JSON.stringify(block)) : 0;
    const fits = block && bytes <= this.#roomBytes;
    if (fits) {
      this.blocks.push(block);
      this.#roomBytes -= bytes;
    }
    const places = [
      fits ? "attached" : route && `too large to attach: the user can get it from ${route}`,
      file.path && `saved for the user as ${file.path}`,
    ].filter(Boolean);
    if (places.length === 0) throw new Error("it is too large for a result, and needs `callpen mcp --out FOLDER`");
    this.notices.push(`[${file.name} is ${places.join(", and ")}.]`);
  }
}

async function blockOf({ name, path, bytes }: OutputFile): Promise<FileBlock> {
  const content = Buffer.from(await bytes());
  const imageType = imageTypeOf(content);
  if (imageType) return { type: "image", mimeType: imageType, data: content.toString("base64") };
  const named = mime.getType(name);
  // A client may take a resource for an image by its type alone.
  const mimeType = named && !isShownInline(named) ? named : "application/octet-stream";
  const uri = path ? pathToFileURL(path).href : `callpen:outputs/${encodeURIComponent(name)}`;
  const body = isUtf8(content) ? { text: content.toString() } : { blob: content.toString("base64") };
  return { type: "resource", resource: { uri, mimeType, ...body } };
}
