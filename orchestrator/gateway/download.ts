// Links to single files, for a browser, which sends no key. The token is in the query, which callpen never logs.
import type { Context } from "hono";
import { CallpenError } from "../core/errors.ts";
import type { StoredFile } from "../store/files.ts";
import type { DoorServices } from "./door.ts";
import type { Env } from "./env.ts";
import { isShownInline, sendFile } from "./send-file.ts";

export async function linkTo(c: Context<Env>, services: DoorServices, file: StoredFile): Promise<string> {
  const { files, limits, publicUrl = new URL(c.req.url).origin } = services;
  const token = await files.share(c.get("tenant"), file, limits.fileLinkMs);
  return `${publicUrl.replace(/\/$/, "")}/download?token=${token}`;
}

export async function download(c: Context<Env>, { files }: DoorServices): Promise<Response> {
  const file = await files.shared(c.req.query("token") ?? "");
  if (!file) throw new CallpenError("not_found", "This link has expired, or its file is gone.");
  c.header("cache-control", "no-store");
  c.header("referrer-policy", "no-referrer");
  // A front end on another origin shows it.
  c.header("cross-origin-resource-policy", "cross-origin");
  return sendFile(c, files, file, isShownInline(file.mimeType) ? "inline" : "attachment");
}
