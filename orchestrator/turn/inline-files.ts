import { isUtf8 } from "node:buffer";
import { buffer } from "node:stream/consumers";
import type { Block, MessagesRequest } from "../../protocol/messages.ts";
import { CallpenError } from "../core/errors.ts";
import type { Identity } from "../core/identity.ts";
import { isObject } from "../core/json.ts";
import { MIB } from "../core/limits.ts";
import { paced } from "../core/pace.ts";
import { type Files, requirePresent } from "../store/files.ts";
import { blocksOf } from "./blocks.ts";
import { invalidRequest } from "./refusals.ts";

/** In base64 this fills a request to the upstream. */
const MAX_INLINED_BYTES = 24 * MIB;

/** The upstream does not know our file ids, so an image or a document that names one gets its content in place. */
export async function inlineFiles(body: MessagesRequest, files: Files, who: Identity): Promise<MessagesRequest> {
  const namesFile = (block: Block): boolean =>
    (isObject(block.source) && block.source.type === "file") ||
    (Array.isArray(block.content) && block.content.some((inner) => isObject(inner) && namesFile(inner as Block)));
  if (!(await paced(() => body.messages.some((message) => blocksOf(message).some(namesFile))))) return body;

  let room = MAX_INLINED_BYTES;
  const inline = async (block: Block, isEarlier: boolean): Promise<Block> => {
    if (!isObject(block) || !namesFile(block)) return block;
    if (Array.isArray(block.content)) return { ...block, content: await inlineAll(block.content, isEarlier) };
    const id = String((block.source as Block).file_id);
    const known = await paced(() => files.known(who, id));
    if (!known) return block; // Perhaps the upstream's own.
    // A conversation may outlast its files, and a stored one cannot be edited.
    if (isEarlier && known.state !== "present") return { type: "text", text: `[${known.name} is no longer stored.]` };
    const file = requirePresent(known, id);
    const isText = file.mimeType.startsWith("text/") || file.mimeType === "application/json";
    const fits =
      block.type === "image" ? file.mimeType.startsWith("image/") : isText || file.mimeType === "application/pdf";
    if (!fits)
      throw invalidRequest(
        `File ${id} is ${file.mimeType}, which a ${block.type} block cannot hold. Use container_upload.`,
      );
    room -= file.size;
    if (room < 0)
      throw new CallpenError(
        "too_large",
        "The files of the image and document blocks exceed 24 MB. Use container_upload.",
      );
    const bytes = await buffer(files.read(file));
    if (isText && !isUtf8(bytes))
      throw invalidRequest(`File ${id} is not UTF-8, which a document block needs. Use container_upload.`);
    const source = isText
      ? { type: "text", media_type: "text/plain", data: new TextDecoder().decode(bytes) }
      : { type: "base64", media_type: file.mimeType, data: bytes.toString("base64") };
    return { ...block, source };
  };
  const inlineAll = (blocks: Block[], isEarlier: boolean): Promise<Block[]> =>
    Promise.all(blocks.map((block) => inline(block, isEarlier)));
  const lastReply = body.messages.findLastIndex(({ role }) => role === "assistant");
  const messages = body.messages.map(async (message, at) =>
    typeof message.content === "string"
      ? message
      : { ...message, content: await inlineAll(message.content, at < lastReply) },
  );
  return { ...body, messages: await Promise.all(messages) };
}
