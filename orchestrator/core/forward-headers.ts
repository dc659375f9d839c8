// The headers of a request that go on to a tool, such as the end user's own token. Pure.
import { z } from "zod";
import { isObject } from "./json.ts";
import { hiding, type Secrets, withoutScheme } from "./secrets.ts";

/** The names of request headers. To rename them on the way, a map from the tool's name for each to the request's. */
export type ForwardHeaders = readonly string[] | Readonly<Record<string, string>>;

/** By their names in lower case. */
export type HeaderValues = Readonly<Record<string, string>>;

export const NO_HEADERS: HeaderValues = Object.freeze({});

const HEADER_NAME = /^[\w!#$%&'+.^`|~-]+$/;
/** With one of these a client could choose the host, the framing or the session of callpen's own request. */
const OF_THE_CONNECTION =
  /^(?:host|connection|keep-alive|upgrade|expect|te|trailer|transfer-encoding|accept(?:-encoding)?|last-event-id|(?:content|proxy|mcp)-.*)$/;
/** Results may well mention these values. Any other is taken for a credential. */
const NAMES_NO_CREDENTIAL =
  /^(?!.*(?:key|token|secret|passw|session|credential))(?:.*-)?(?:id|user|name|username|email|tenant|language|timezone)$/;
/** A client chooses how many cookies there are, and each costs a pass over the result. */
const MAX_HIDDEN_COOKIES = 16;

function pairsOf(forward: ForwardHeaders = []): [name: string, inRequest: string][] {
  const pairs = Array.isArray(forward) ? forward.map((name) => [name, name]) : Object.entries(forward);
  return pairs.map(([name, inRequest]) => [name.toLowerCase(), inRequest.toLowerCase()]);
}

function faultIn([name, inRequest]: [string, string]): string | undefined {
  const odd = [name, inRequest].find((each) => !HEADER_NAME.test(each));
  // The text is not quoted, since it may be a credential that was meant for `headers`.
  if (odd !== undefined) return "must hold only the names of headers, with no value and no *";
  if (OF_THE_CONNECTION.test(name)) return `${name} belongs to the connection, and cannot be forwarded`;
  if (inRequest !== "x-api-key") return undefined;
  return `x-api-key holds callpen's own key. Have clients use another header, and rename it: { "x-api-key": "x-user-key" }`;
}

export const forwardHeadersSchema = z
  .custom<ForwardHeaders>(
    (given) =>
      (Array.isArray(given) || isObject(given)) && Object.values(given).every((each) => typeof each === "string"),
    "must be a list of header names, or a map from the name to send to the name in the request",
  )
  .superRefine((forward, context) => {
    for (const message of pairsOf(forward).flatMap((pair) => faultIn(pair) ?? [])) {
      context.addIssue({ code: "custom", message });
    }
  });

/** Those of a request's headers that a tool has named, under the tool's names for them. */
export function pickHeaders(forward: ForwardHeaders | undefined, ofRequest: HeaderValues): HeaderValues {
  if (!forward) return NO_HEADERS;
  const present = pairsOf(forward).filter(([, inRequest]) => Object.hasOwn(ofRequest, inRequest));
  return Object.freeze(Object.fromEntries(present.map(([name, inRequest]) => [name, ofRequest[inRequest] as string])));
}

/** What a source sends with a call. A user who has brought no token must not get the operator's in its place. */
export function headersOfCall(
  own: Record<string, string>,
  forward: ForwardHeaders | undefined,
  forwarded: HeaderValues = NO_HEADERS,
): Record<string, string> {
  const replaced = new Set(pairsOf(forward).map(([name]) => name));
  const kept = Object.entries(own).filter(([name]) => !replaced.has(name.toLowerCase()));
  return { ...Object.fromEntries(kept), ...forwarded };
}

function credentialsIn(forwarded: HeaderValues): string[] {
  return Object.entries(forwarded).flatMap(([name, value]) => {
    if (NAMES_NO_CREDENTIAL.test(name)) return [];
    const cookies = name === "cookie" ? value.split(";").map((cookie) => cookie.replace(/^[^=]*=/, "").trim()) : [];
    const longest = cookies.sort((one, other) => other.length - one.length).slice(0, MAX_HIDDEN_COOKIES);
    return [withoutScheme(value), ...longest];
  });
}

/** The gate hides them in whatever a handler gives back. A source that cuts a text short must hide them first. */
export function forwardedSecrets(forwarded: HeaderValues = NO_HEADERS): Secrets {
  return hiding(credentialsIn(forwarded));
}

/** The operator's come first, or a user could keep one from being hidden by sending a part of it. */
export function withForwarded(own: Secrets, forwarded: HeaderValues | undefined): Secrets {
  const users = forwardedSecrets(forwarded);
  return {
    hideInData: (text) => users.hideInData(own.hideInData(text)),
    hideInError: (text) => users.hideInError(own.hideInError(text)),
  };
}
