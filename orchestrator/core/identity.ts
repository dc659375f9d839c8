// On whose behalf something is done. Pure.
import { createHash } from "node:crypto";
import { z } from "zod";

/** The Messages API's limit for `metadata.user_id`. Each of a run's records repeats the name. */
const MAX_USER_CHARS = 512;

/**
 * Where a user's name came from: a token, a field or a header of the request, or an option of the library. Only `oidc`
 * is verified. The names are stored, so they must not change.
 */
export type UserSource =
  "oidc" | "metadata.user_id" | "safety_identifier" | "user" | "x-callpen-user" | "x-openwebui-user-id" | "library";

export interface Identity {
  tenant: string;
  /** The end user, if the client has named one. */
  user?: string | undefined;
  userSource?: UserSource | undefined;
}

/** The operator who did something. */
export interface Actor {
  /** A key's id, a person's name after `user:`, or a system user after `cli:`. */
  by: string;
  /** What people call that key or person. */
  byLabel?: string | undefined;
}

export const userName = z
  .string("must be a string")
  .min(1)
  .max(MAX_USER_CHARS, `may have ${MAX_USER_CHARS} characters`);

/**
 * Within a tenant, a container, a file or a stored reply is reached only by requests with the owner that made it. All
 * requests with a key share the empty one, whatever user they state. It is stored, so it must not change.
 */
export function ownerOf({ user, userSource }: Identity): string {
  return userSource === "oidc" ? JSON.stringify(user) : "";
}

/** Stands for a user in rows and indexes, since a name may be longer than PostgreSQL can index. It must not change. */
export function keyOfUser(user: string): string {
  return createHash("sha256").update(JSON.stringify(user)).digest("base64url").slice(0, 16);
}
