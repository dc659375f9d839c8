// What a request says of its end user: a name, and the headers that tools may be given.
import { isUtf8 } from "node:buffer";
import type { Context } from "hono";
import { describeIssues } from "../core/errors.ts";
import type { HeaderValues } from "../core/forward-headers.ts";
import { type UserSource, userName } from "../core/identity.ts";
import type { Who } from "../observe/events.ts";
import { invalidRequest } from "../turn/refusals.ts";
import type { Env } from "./env.ts";

/** As `callpen keys create` makes them. */
const ANY_KEY = /cpk_[\da-f]{64}/;
/** A placeholder such as `x` or `unused` may be part of a user's token by chance. */
const MIN_KEY_CHARS = 16;

/** Takes the first of these that names a user, unless the request already has one. Call it for the surest first. */
export function claimUser(c: Context<Env>, claims: Partial<Record<UserSource, unknown>>): void {
  for (const [source, claim] of Object.entries(claims)) {
    if (c.get("user") || claim == null || claim === "") continue;
    const { data: user, error } = userName.safeParse(typeof claim === "number" ? String(claim) : claim);
    if (error) throw invalidRequest(`${source}: ${describeIssues(error.issues)}`);
    c.set("user", { user, userSource: source as UserSource });
  }
}

/** Proxies and curl send a name in UTF-8, and `fetch` in Latin-1, which is how Node has read both. */
export function claimUserOfHeader(c: Context<Env>): void {
  const given = c.req.header("x-callpen-user");
  if (!given) return;
  const bytes = Buffer.from(given, "latin1");
  claimUser(c, { "x-callpen-user": isUtf8(bytes) ? bytes.toString() : given });
}

export function whoOf(c: Context<Env>): Who {
  return { tenant: c.get("tenant"), keyId: c.get("key")?.id, ...c.get("user") };
}

/** The header in which a client's key comes. Without keys it still holds one: often the client's key for a model. */
function keyHeaderOf(c: Context<Env>): string {
  return c.req.header("x-api-key") ? "x-api-key" : "authorization";
}

export function keyOf(c: Context<Env>): string | undefined {
  return c.req.header("x-api-key") || /^Bearer +(.+)$/i.exec(c.req.header("authorization") ?? "")?.[1];
}

/** Every header but those with a key for callpen, which some clients send twice. */
export function forwardableHeaders(c: Context<Env>): HeaderValues {
  const [keyHeader, key = ""] = [keyHeaderOf(c), keyOf(c)];
  const hasKey = (value: string): boolean =>
    ANY_KEY.test(value) || (key.length < MIN_KEY_CHARS ? value.split(" ").at(-1) === key : value.includes(key));
  const headers = Object.entries(c.req.header());
  return Object.fromEntries(headers.filter(([name, value]) => value && name !== keyHeader && !hasKey(value)));
}
