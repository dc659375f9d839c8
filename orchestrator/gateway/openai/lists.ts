// OpenAI's lists and times. Pure.
import { z } from "zod";
import { CallpenError, parseOrThrow } from "../../core/errors.ts";

const paging = z.object({
  limit: z.coerce.number().int().min(1).max(100).default(20),
  order: z.enum(["asc", "desc"]).default("desc"),
  after: z.string().optional(),
});

export function unixTime(ms: number): number {
  return Math.floor(ms / 1000);
}

export function listObjectOf(data: { id: string }[], hasMore: boolean): object {
  return { object: "list", data, first_id: data[0]?.id ?? null, last_id: data.at(-1)?.id ?? null, has_more: hasMore };
}

/** `all` has the oldest first. */
export function pageOf(all: { id: string }[], query: Record<string, string>): object {
  const { limit, order, after } = parseOrThrow(paging, query, "invalid_request");
  const ordered = order === "asc" ? all : all.toReversed();
  const start = ordered.findLastIndex(({ id }) => id === after) + 1;
  if (after && start === 0) throw new CallpenError("invalid_request", `after: "${after}" is not in the list.`);
  return listObjectOf(ordered.slice(start, start + limit), ordered.length > start + limit);
}
