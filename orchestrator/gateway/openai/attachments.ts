// Puts a user's images and files where the model can use them: in the sandbox if it has code, and else in the prompt.
import { isUtf8 } from "node:buffer";
import { createHash } from "node:crypto";
import { Readable } from "node:stream";
import mime from "mime";
import type { Block, Message, MessagesRequest } from "../../../protocol/messages.ts";
import { CallpenError } from "../../core/errors.ts";
import { type Identity, ownerOf } from "../../core/identity.ts";
import { idFrom } from "../../core/ids.ts";
import { isToolResult } from "../../turn/blocks.ts";
import { invalidRequest } from "../../turn/refusals.ts";
import type { DoorServices } from "../door.ts";
import { imageTypeOf } from "../images.ts";

type Source = { type: "base64"; media_type: string; data: string } | { type: "file"; file_id: string };
type Attachment = Block & { source: Source; title?: string };

function isAttachment(block: Block): block is Attachment {
  return ["image", "document"].includes(block.type) && ["base64", "file"].includes((block.source as Block).type);
}

export async function withAttachments(
  services: DoorServices,
  request: MessagesRequest,
  who: Identity,
): Promise<MessagesRequest> {
  const hasAttachment = ({ content }: Message | Block): boolean =>
    Array.isArray(content) &&
    content.some((block) => (isToolResult(block) ? hasAttachment(block) : isAttachment(block)));
  if (!request.messages.some(hasAttachment)) return request;
  const hasCode = await services.turns.offersCode(request, who.tenant);
  const messages: Message[] = [];
  for (const message of request.messages) {
    if (!hasAttachment(message)) {
      messages.push(message);
      continue;
    }
    const content: Block[] = [];
    for (const block of message.content as Block[]) {
      if (isToolResult(block) && hasAttachment(block))
        content.push({ ...block, content: (block.content as Block[]).map(withoutCode) });
      else if (!isAttachment(block) || !hasCode) content.push(withoutCode(block));
      else content.push(...[asImage(block) ?? []].flat(), await asUpload(services, who, block));
    }
    messages.push({ ...message, content });
  }
  return { ...request, messages };
}

function withoutCode(block: Block): Block {
  return isAttachment(block) ? (asImage(block) ?? forPrompt(block)) : block;
}

/** Undefined unless models can see it. Code can still open any other, such as a TIFF. */
function asImage(block: Attachment): Block | undefined {
  const { source } = block;
  if (source.type === "file") return block.type === "image" ? block : undefined;
  const media_type = imageTypeOf(Buffer.from(source.data.slice(0, 32), "base64"));
  return media_type ? { type: "image", source: { ...source, media_type } } : undefined;
}

function forPrompt(block: Attachment): Block {
  const { source, title } = block;
  if (block.type === "image" || source.type === "file" || source.media_type === "application/pdf") return block;
  if (source.media_type.startsWith("image/")) return { type: "image", source };
  const bytes = Buffer.from(source.data, "base64");
  if (isUtf8(bytes)) return { ...block, source: { type: "text", media_type: "text/plain", data: `${bytes}` } };
  const cure = "A model with `code: true` can read it, as a user's attachment.";
  throw invalidRequest(`The file ${title ?? ""} is ${source.media_type}, which cannot go into a prompt. ${cure}`);
}

/** A client sends an attachment again with every later request, so its id comes from its content. */
async function asUpload({ files, limits }: DoorServices, who: Identity, block: Attachment): Promise<Block> {
  const { source, type } = block;
  const { tenant } = who;
  if (source.type === "file") return { type: "container_upload", file_id: source.file_id };
  const name = block.title ?? `${type}.${mime.getExtension(source.media_type) ?? "bin"}`;
  const digest = createHash("sha256").update(source.data).digest("hex");
  // The id of a file that has expired or been deleted stays taken.
  for (let attempt = 0; ; attempt++) {
    const id = idFrom("file", JSON.stringify([tenant + ownerOf(who), name, digest, attempt]));
    const known = await files.known(who, id);
    if (known && known.state !== "present") continue;
    if (!known) {
      const bytes = Buffer.from(source.data, "base64");
      if (bytes.length > limits.fileBytes) {
        throw new CallpenError("too_large", `${name} is larger than ${limits.fileBytes} bytes (limits.fileBytes).`);
      }
      const file = { id, name, mimeType: source.media_type, downloadable: false, lastsMs: limits.fileLifetimeMs };
      await files.add(who, file, await files.blobs.write(Readable.from([bytes]), { tenant }));
    }
    return { type: "container_upload", file_id: id };
  }
}
