import type { Context } from "hono";
import { CallpenError } from "../core/errors.ts";
import type { Files, StoredFile } from "../store/files.ts";
import type { Env } from "./env.ts";

class NotDownloadableError extends CallpenError {
  override readonly details = { error_code: "file_not_downloadable" };
}

/** Images that cannot hold a script, as an SVG can. */
export function isShownInline(mimeType: string): boolean {
  return /^image\/(?:png|jpeg|gif|webp)$/.test(mimeType);
}

export async function sendFile(
  c: Context<Env>,
  files: Files,
  file: StoredFile,
  disposition: "attachment" | "inline" = "attachment",
): Promise<Response> {
  const name = encodeURIComponent(file.name).replace(/['()*]/g, (mark) => `%${mark.charCodeAt(0).toString(16)}`);
  return c.body(ReadableStream.from(await files.open(file)), 200, {
    "content-type": file.mimeType,
    "content-length": `${file.size}`,
    // Code wrote these bytes, so no browser may take them for a page of ours.
    "content-disposition": `${disposition}; filename*=UTF-8''${name}`,
    "content-security-policy": "sandbox",
    "x-content-type-options": "nosniff",
  });
}

export function sendOutput(c: Context<Env>, files: Files, file: StoredFile): Promise<Response> {
  if (file.downloadable) return sendFile(c, files, file);
  const problem = `File ${file.id} was uploaded; only files that code made can be downloaded.`;
  throw new NotDownloadableError("invalid_request", problem);
}
