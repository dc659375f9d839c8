// The Files API.
import { Hono } from "hono";
import { z } from "zod";
import { CallpenError, parseOrThrow } from "../core/errors.ts";
import type { Limits } from "../core/limits.ts";
import type { Files, StoredFile } from "../store/files.ts";
import type { Env } from "./env.ts";
import { sendFile } from "./send-file.ts";
import { receiveUpload } from "./upload.ts";

/** The managed service allows an hour to 90 days. We drop the minimum, which would only make expiry hard to test. */
const uploadFields = z.object({ expires_in_seconds: z.coerce.number().int().min(1).max(7_776_000).optional() });

/** SDK 1.x pages with `page`, and 0.x with `after_id` and `before_id`. */
const listQuery = z.object({
  limit: z.coerce.number().int().min(1).max(1000).default(20),
  page: z.string().optional(),
  after_id: z.string().optional(),
  before_id: z.string().optional(),
  ids: z.array(z.string()).max(100).optional(),
});

class NotDownloadableError extends CallpenError {
  override readonly details = { error_code: "file_not_downloadable" };
}

export function filesRoutes(files: Files, limits: Limits): Hono<Env> {
  const routes = new Hono<Env>();

  routes.post("/", async (c) => {
    const { blob, name, mimeType, fields } = await receiveUpload(
      c.req.raw,
      files.blobs,
      c.get("tenant"),
      limits.fileBytes,
    );
    const given = uploadFields.safeParse(Object.fromEntries(fields));
    if (!given.success) {
      await files.blobs.delete(blob.id);
      throw new CallpenError("invalid_request", "expires_in_seconds: must be a whole number from 1 to 7776000.");
    }
    const lastsMs = Math.min((given.data.expires_in_seconds ?? Number.POSITIVE_INFINITY) * 1000, limits.fileLifetimeMs);
    return c.json(metadata(await files.add(c.get("tenant"), { name, mimeType, downloadable: false, lastsMs }, blob)));
  });

  routes.get("/", async (c) => {
    const tenant = c.get("tenant");
    const given = { ...c.req.query(), ids: c.req.queries("ids[]") ?? c.req.queries("ids") };
    const { limit, ids, before_id, after_id, page = after_id } = parseOrThrow(listQuery, given, "invalid_request");
    const cursor = async (id: string | undefined): Promise<StoredFile | undefined> => {
      const file = id ? await files.known(tenant, id) : undefined;
      if (id && !file) throw new CallpenError("invalid_request", `The cursor ${id} names no file.`);
      return file;
    };
    const [olderThan, newerThan] = await Promise.all([cursor(page), cursor(page ? undefined : before_id)]);
    const { files: found, hasMore } = await files.list(tenant, {
      limit: ids?.length ?? limit,
      ids,
      olderThan,
      newerThan,
    });
    const [first_id = null, last_id = null] = [found[0]?.id, found.at(-1)?.id];
    const next_page = hasMore && !newerThan ? last_id : null;
    return c.json({ data: found.map(metadata), has_more: hasMore, first_id, last_id, next_page });
  });

  routes.get("/:id", async (c) => c.json(metadata(await files.present(c.get("tenant"), c.req.param("id")))));

  routes.get("/:id/content", async (c) => {
    const file = await files.present(c.get("tenant"), c.req.param("id"));
    if (!file.downloadable) {
      throw new NotDownloadableError(
        "invalid_request",
        `File ${file.id} was uploaded; only files that code made can be downloaded.`,
      );
    }
    return sendFile(c, files, file);
  });

  routes.delete("/:id", async (c) => {
    const file = await files.present(c.get("tenant"), c.req.param("id"));
    await files.delete(file);
    return c.json({ id: file.id, type: "file_deleted" });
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
