// What the requests of both of OpenAI's APIs are checked with.
import { z } from "zod";
import { CallpenError, describeIssues } from "../../core/errors.ts";
import { isObject } from "../../core/json.ts";
import { paced } from "../../core/pace.ts";
import { isLarge } from "../../core/paced-json.ts";
import { invalidRequest } from "../../turn/refusals.ts";

const MAX_ITEMS = 10_000;
/** Messages, content parts and tool calls together. Later passes over a history take time in proportion. */
const MAX_PARTS = 200_000;

/** Clients send these unasked. No turn can pass them on, and a reply without them is still a right one. */
export const HINTS = [
  ...["frequency_penalty", "presence_penalty", "service_tier"],
  ...["prompt_cache_key", "prompt_cache_options", "prompt_cache_retention"],
];

/** A union whose refusal names the type that it was given. */
export function oneOf<const Options extends readonly [z.ZodObject, ...z.ZodObject[]]>(key: string, options: Options) {
  return z.discriminatedUnion(key, options, {
    error: ({ input }) => (isObject(input) ? `${JSON.stringify(input[key])} is not supported` : undefined),
  });
}

/** The length is checked first, since a list is then read in one go, on the event loop. */
export function listOf<Item extends z.ZodType>(item: Item, max = MAX_ITEMS) {
  const isShort = (list: unknown): boolean => !Array.isArray(list) || list.length <= max;
  return z.custom(isShort, `may have ${max} items at most`).pipe(z.array(item));
}

/** `neutrals` has fields that are not supported, each with the JSON of the value that asks for nothing. */
export function refuseUnknownFields(json: unknown, known: Set<string>, neutrals: Map<string, string>): void {
  for (const field of isObject(json) ? Object.keys(json) : []) {
    const [value, neutral] = [(json as Record<string, unknown>)[field], neutrals.get(field)];
    if (known.has(field) || value === null || (neutral && !isLarge(value) && JSON.stringify(value) === neutral))
      continue;
    throw invalidRequest(`${field}: ${neutral ? `only ${neutral} is` : "not"} supported.`);
  }
}

/** A history may be long, so it is read an element at a time. `partsIn` counts what one has inside it. */
export async function parseHistory<Element>(
  field: string,
  history: unknown[],
  schema: z.ZodType<Element>,
  partsIn: (element: Element) => number,
): Promise<Element[]> {
  const elements: Element[] = [];
  let parts = 0;
  for (const [at, given] of history.entries()) {
    const { data, error } = await paced(() => schema.safeParse(given));
    if (error) {
      const issues = error.issues.slice(0, 3).map((issue) => ({ ...issue, path: [field, at, ...issue.path] }));
      throw invalidRequest(describeIssues(issues));
    }
    parts += 1 + partsIn(data);
    checkPartCount(parts);
    elements.push(data);
  }
  return elements;
}

export function checkPartCount(parts: number): void {
  if (parts <= MAX_PARTS) return;
  throw new CallpenError("too_large", `A request may have ${MAX_PARTS} messages, parts and tool calls together.`);
}
