// The stored files that a request's `container_upload` blocks put in the container.

import type { Block, Message } from "../../protocol/messages.ts";
import type { InputFile } from "../container/workspace.ts";
import { CallpenError } from "../core/errors.ts";
import { nameGiver } from "../core/file-names.ts";
import type { Identity } from "../core/identity.ts";
import { paced } from "../core/pace.ts";
import { type Files, requirePresent } from "../store/files.ts";
import { blocksOf, isUpload } from "./blocks.ts";

/** By file id. A name depends only on the uploads before it, so the model is told the same one in every request. */
export type Uploads = ReadonlyMap<string, InputFile>;

/** A symbol, so that only a door can set it, and no client. */
const NAME = Symbol("name");

/** The block that puts a file in the container under this name, in place of its own. */
export function uploadAs(fileId: string, name: string | undefined): Block {
  return { type: "container_upload", file_id: fileId, [NAME]: name };
}

/** A file that has gone since an earlier turn keeps its name; one that is new to the conversation must be there. */
export async function findUploads(messages: Message[], files: Files, who: Identity): Promise<Uploads> {
  const uploads = new Map<string, InputFile>();
  // Attaching a file again puts it back, even if the code has changed or removed it.
  const attachments = new Map<string, number>();
  const giveName = nameGiver();
  const lastReply = messages.findLastIndex(({ role }) => role === "assistant");
  for (const [at, message] of messages.entries()) {
    for (const block of blocksOf(message).filter(isUpload)) {
      const { file_id: id, [NAME]: name } = block as { file_id: string; [NAME]?: string };
      attachments.set(id, (attachments.get(id) ?? 0) + 1);
      const known = await paced(() => files.known(who, id));
      const file = known && at < lastReply ? known : requirePresent(known, id);
      const open = async function* () {
        // The reason goes to the model, so it must not have the file's id.
        if (file.state !== "present")
          throw new CallpenError("not_found", `the file has ${file.state === "expired" ? "expired" : "been deleted"}`);
        yield* files.read(file);
      };
      uploads.set(id, {
        key: `${id} ${attachments.get(id)}`,
        name: uploads.get(id)?.name ?? giveName(name ?? file.name),
        open,
      });
    }
  }
  return uploads;
}
