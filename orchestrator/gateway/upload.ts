import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import busboy from "busboy";
import type { Chunks } from "../core/async.ts";
import { CallpenError, messageOf } from "../core/errors.ts";
import type { Blobs, StoredBlob } from "../store/blobs.ts";

/** Room for the boundaries, the headers and the small fields beside the file. */
const FORM_OVERHEAD_BYTES = 64 * 1024;

export interface Upload {
  blob: StoredBlob;
  name: string;
  mimeType: string | undefined;
  fields: Map<string, string>;
}

/** Streams the part named `file` into a blob. If anything fails, even after that part, no blob is left. */
export async function receiveUpload(
  request: Request,
  blobs: Blobs,
  tenant: string,
  fileBytes: number,
): Promise<Upload> {
  const tooLarge = new CallpenError("too_large", `The file is larger than ${fileBytes} bytes (limits.fileBytes).`);
  if (Number(request.headers.get("content-length")) > fileBytes + FORM_OVERHEAD_BYTES) throw tooLarge;
  const fields = new Map<string, string>();
  let file: Promise<Omit<Upload, "fields">> | undefined;
  try {
    const headers = { "content-type": request.headers.get("content-type") ?? "" };
    const form = busboy({ headers, defParamCharset: "utf8", limits: { fieldSize: 1024, fields: 16 } });
    form.on("field", (name, value) => fields.set(name, value));
    form.on("file", (name, content, { filename, mimeType }) => {
      content.on("error", () => {}); // The form reports the same error.
      if (name !== "file" || file)
        return void form.destroy(new Error("it must have one file, in the part named `file`"));
      // busboy reports a part without a type as text/plain, so for that type the name decides.
      const details = {
        name: filename || "unnamed",
        mimeType: mimeType === "text/plain" && /\.(?!txt$)\w+$/.test(filename ?? "") ? undefined : mimeType,
      };
      file = blobs.write(atMost(fileBytes, content, tooLarge), { tenant }).then((blob) => ({ ...details, blob }));
      file.catch((error) => form.destroy(error));
    });
    const body = request.body?.values({ preventCancel: true }) ?? Readable.from([]);
    await pipeline(atMost(fileBytes + FORM_OVERHEAD_BYTES, body, tooLarge), form, { signal: request.signal });
    if (!file) throw new Error("it has no file in a part named `file`");
    return { ...(await file), fields };
  } catch (error) {
    const cause = await file?.then(({ blob }) => blobs.delete(blob.id)).catch((own: unknown) => own);
    for (const each of [cause, error])
      if (each instanceof CallpenError || (each as NodeJS.ErrnoException)?.syscall) throw each;
    throw new CallpenError("invalid_request", `The upload is not a whole multipart form: ${messageOf(error)}.`);
  }
}

export async function* atMost(bytes: number, chunks: Chunks, tooLarge: Error): Chunks {
  let size = 0;
  for await (const chunk of chunks) {
    size += chunk.length;
    if (size > bytes) throw tooLarge;
    yield chunk;
  }
}
