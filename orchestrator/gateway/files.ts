// The Files API, for both vendors' clients.
import { type Context, Hono } from "hono";
import { z } from "zod";
import { CallpenError, describeIssues, parseOrThrow } from "../core/errors.ts";
import type { Limits } from "../core/limits.ts";
import type { Files, StoredFile } from "../store/files.ts";
import type { Env } from "./env.ts";
import { whoOf } from "./identity.ts";
import { mayBeOpenAi, speaksOpenAi } from "./openai/dialect.ts";
import { fileObjectOf, listFiles, purposeSchema } from "./openai/files.ts";
import { sendOutput } from "./send-file.ts";
import { receiveUpload } from "./upload.ts";

/** The managed service allows an hour to 90 days. We drop the minimum, which would only make expiry hard to test. */
const EXPIRY = "must be a whole number from 1 to 7776000";
const expirySeconds = z.coerce.number(EXPIRY).int(EXPIRY).min(1, EXPIRY).max(7_776_000, EXPIRY).optional();

/** The first is Anthropic's, and the others are OpenAI's. */
const uploadFields = z.object({
  expires_in_seconds: expirySeconds,
  "expires_after[seconds]": expirySeconds,
  purpose: purposeSchema.optional(),
});

/** SDK 1.x pages with `page`, and 0.x with `after_id` and `before_id`. */
const listQuery = z.object({
  limit: z.coerce.number().int().min(1).max(1000).default(20),
  page: z.string().optional(),
  after_id: z.string().optional(),
  before_id: z.string().optional(),
  ids: z.array(z.string()).max(100).optional(),
});

export function filesRoutes(files: Files, limits: Limits): Hono<Env> {
  const routes = new Hono<Env>();
  const fileIn = (c: Context<Env>): Promise<StoredFile> => files.present(whoOf(c), c.req.param("id") as string);

  routes.post("/", async (c) => {
    const { blob, name, mimeType, fields } = await receiveUpload(
      c.req.raw,
      files.blobs,
      c.get("tenant"),
      limits.fileBytes,
    );
    const { data, error } = uploadFields.safeParse(Object.fromEntries(fields));
    if (error) {
      await files.blobs.delete(blob.id);
      throw new CallpenError("invalid_request", describeIssues(error.issues));
    }
    const seconds = data.expires_in_seconds ?? data["expires_after[seconds]"] ?? Number.POSITIVE_INFINITY;
    const lastsMs = Math.min(seconds * 1000, limits.fileLifetimeMs);
    const purpose = data.purpose || undefined;
    const file = await files.add(whoOf(c), { name, mimeType, downloadable: false, purpose, lastsMs }, blob);
    // Only OpenAI's form has a purpose, and it needs one.
    return c.json(fields.has("purpose") && mayBeOpenAi(c.req.raw) ? fileObjectOf(file) : metadata(file));
  });

  routes.get("/", async (c) => {
    const who = whoOf(c);
    if (speaksOpenAi(c.req.raw)) return c.json(await listFiles(files, who, c.req.query()));
    const given = { ...c.req.query(), ids: c.req.queries("ids[]") ?? c.req.queries("ids") };
    const { limit, ids, before_id, after_id, page = after_id } = parseOrThrow(listQuery, given, "invalid_request");
    const cursor = (id: string | undefined) => files.cursor(who, id);
    const [olderThan, newerThan] = await Promise.all([cursor(page), cursor(page ? undefined : before_id)]);
    const { files: found, hasMore } = await files.list(who, {
      limit: ids?.length ?? limit,
      ids,
      olderThan,
      newerThan,
    });
    const [first_id = null, last_id = null] = [found[0]?.id, found.at(-1)?.id];
    const next_page = hasMore && !newerThan ? last_id : null;
    return c.json({ data: found.map(metadata), has_more: hasMore, first_id, last_id, next_page });
  });

  routes.get("/:id", async (c) => c.json((speaksOpenAi(c.req.raw) ? fileObjectOf : metadata)(await fileIn(c))));

  routes.get("/:id/content", async (c) => sendOutput(c, files, await fileIn(c)));

  routes.delete("/:id", async (c) => {
    const file = await fileIn(c);
    await files.delete(file);
    return c.json({
      id: file.id,
      ...(speaksOpenAi(c.req.raw) ? { object: "file", deleted: true } : { type: "file_deleted" }),
    });
  });

  return routes;
}

function metadata({ id, name, mimeType, size, downloadable, createdAt, expiresAt }: StoredFile): object {
  const [created_at, expires_at] = [createdAt, expiresAt].map((time) => new Date(time).toISOString());
  return {
    id,
    type: "file",
    filename: name,
    mime_type: mimeType,
    size_bytes: size,
    downloadable,
    created_at,
    expires_at,
  };
}
