// The Files API in OpenAI's shapes.
import { z } from "zod";
import { parseOrThrow } from "../../core/errors.ts";
import type { Identity } from "../../core/identity.ts";
import type { Files, StoredFile } from "../../store/files.ts";
import { listObjectOf, unixTime } from "./lists.ts";

/** The SDKs' default is the most, which is more than one request should read. They ask for the next page. */
const MAX_PAGE = 1000;
const BEFORE_ALL = { createdAt: 0, id: "" };

/** Only a label: an upload serves any purpose here. */
export const purposeSchema = z.string().regex(/^[\w-]{0,64}$/, "must be a word, such as user_data");

const listQuery = z.object({
  limit: z.coerce.number().int().min(1).max(10_000).default(10_000),
  order: z.enum(["asc", "desc"]).default("desc"),
  after: z.string().optional(),
  purpose: purposeSchema.optional(),
});

export function fileObjectOf({ id, name, size, purpose, createdAt, expiresAt }: StoredFile): { id: string } {
  const fields = { object: "file", filename: name, purpose, bytes: size, status: "processed", status_details: null };
  const times = { created_at: unixTime(createdAt), expires_at: unixTime(expiresAt) };
  return { id, ...fields, ...times };
}

export async function listFiles(files: Files, who: Identity, query: Record<string, string>): Promise<object> {
  const { limit, order, after, purpose } = parseOrThrow(listQuery, query, "invalid_request");
  const cursor = await files.cursor(who, after);
  const { files: found, hasMore } = await files.list(who, {
    limit: Math.min(limit, MAX_PAGE),
    purpose,
    ...(order === "asc" ? { newerThan: cursor ?? BEFORE_ALL } : { olderThan: cursor }),
  });
  return listObjectOf((order === "asc" ? found.reverse() : found).map(fileObjectOf), hasMore);
}
