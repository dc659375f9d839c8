// Links to single files, for a browser, which sends no key. The token is in the query, which callpen never logs.
import type { Context } from "hono";
import { CallpenError } from "../../core/errors.ts";
import { keyOfUser } from "../../core/identity.ts";
import type { FileLink, StoredFile } from "../../store/files.ts";
import type { Access } from "../access.ts";
import type { DoorServices } from "../door.ts";
import type { Env } from "../env.ts";
import { Refusal } from "../errors.ts";
import { claimUserOfHeader, keyOf, whoOf } from "../identity.ts";
import { isShownInline, sendFile } from "../send-file.ts";
import { signedInUser } from "./front-end.ts";
import { linkSettingsOf } from "./settings.ts";

const NOT_YOURS = "This link is somebody else's.";
const NO_PERSON = "This link is nobody's, since the chat's request named no user.";
const NO_COOKIE =
  "Sign in to the chat. If you have, this link needs the chat's host name (publicUrl), to get its cookie.";
const NO_PROOF =
  "Only the user whose chat made this link may open it. A browser needs a userUrl for this tenant in fileLinks, " +
  "and a program sends the key or token of the chat, and its user in x-callpen-user.";

export async function linkTo(c: Context<Env>, services: DoorServices, file: StoredFile): Promise<string> {
  const { files, limits, links } = services;
  const { publicUrl = new URL(c.req.url).origin } = linkSettingsOf(links, c.get("tenant"));
  const token = await files.share(whoOf(c), file, limits.fileLinkMs);
  return `${publicUrl.replace(/\/$/, "")}/download?token=${token}`;
}

export async function download(c: Context<Env>, services: DoorServices, access: Access | undefined): Promise<Response> {
  const { files, logger } = services;
  const link = await files.shared(c.req.query("token") ?? "");
  if (!link) throw new CallpenError("not_found", "This link has expired, or its file is gone.");
  await requireOwner(c, services, (await access?.needsKeys()) ? access : undefined, link).catch((error: unknown) => {
    // Nobody sees the answer to an image's request.
    const fields = { requestId: c.get("requestId"), tenant: link.tenant };
    if (error instanceof Refusal) logger.warn({ ...fields, reason: error.message }, "refused a link to a file");
    throw error;
  });
  c.header("cache-control", "no-store");
  c.header("referrer-policy", "no-referrer");
  // A front end on another origin shows it.
  c.header("cross-origin-resource-policy", "cross-origin");
  return sendFile(c, files, link.file, isShownInline(link.file.mimeType) ? "inline" : "attachment");
}

/** `access` is undefined on a gateway without keys. */
async function requireOwner(
  c: Context<Env>,
  { files, links }: DoorServices,
  access: Access | undefined,
  link: FileLink,
): Promise<void> {
  const { userUrl, userField, anyone } = linkSettingsOf(links, link.tenant);
  const cookie = c.req.header("cookie");
  if (anyone) return;
  if (access && keyOf(c)) {
    try {
      await access.admit(c, "tenant");
      if (!(await files.known(whoOf(c), link.file.id))) throw new Refusal(403, NOT_YOURS);
      return requireUser(namedUser(c), link);
    } catch (error) {
      // A sign-in proxy may have added a token of its own to a browser's request.
      if (!(error instanceof Refusal && userUrl && cookie)) throw error;
    }
  }
  if (userUrl && cookie) return requireUser(await signedInUser(cookie, userUrl, userField), link);
  if (userUrl) throw new Refusal(401, NO_COOKIE);
  if (link.userKey === undefined) return;
  if (access) throw new Refusal(401, NO_PROOF);
  // Without keys every caller is trusted, but one that serves several people can say whom it serves.
  const user = namedUser(c);
  if (user) requireUser(user, link);
}

function namedUser(c: Context<Env>): string | undefined {
  claimUserOfHeader(c);
  return c.get("user")?.user;
}

function requireUser(user: string | undefined, { userKey }: FileLink): void {
  if ((user && keyOfUser(user)) === userKey) return;
  throw new Refusal(403, userKey === undefined ? NO_PERSON : user === undefined ? NO_PROOF : NOT_YOURS);
}
