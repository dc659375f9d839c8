import { randomBytes } from "node:crypto";
import { type Kysely, type Selectable, sql } from "kysely";
import mime from "mime";
import type { Chunks } from "../core/async.ts";
import { CallpenError } from "../core/errors.ts";
import { type Identity, keyOfUser, ownerOf } from "../core/identity.ts";
import { newId } from "../core/ids.ts";
import type { Blobs, StoredBlob } from "./blobs.ts";
import { DatabaseDownError } from "./database.ts";
import { hashOfKey } from "./keys.ts";
import type { Tables } from "./tables.ts";

/** A conversation names its uploads to the model for as long as it goes on, so a name outlives its file by this. */
const NAME_RETENTION_MS = 365 * 86_400_000;
const UNKNOWN_TYPE = "application/octet-stream";
/** Of a file that was given none. */
const PURPOSES = { upload: "user_data", output: "assistants_output" };

export interface StoredFile {
  id: string;
  name: string;
  mimeType: string;
  size: number;
  /** True of a file that code made, and false of an upload. */
  downloadable: boolean;
  /** A label, by which OpenAI's clients list files. */
  purpose: string;
  createdAt: number;
  expiresAt: number;
  state: "present" | "expired" | "deleted";
  blobId: string | null;
}

export interface NewFile {
  id?: string;
  name: string;
  mimeType?: string | undefined;
  downloadable: boolean;
  purpose?: string | undefined;
  lastsMs: number;
}

export interface FileLink {
  file: StoredFile;
  tenant: string;
  /** The `keyOfUser` of the user to whom it was given, if the request named one. */
  userKey: string | undefined;
}

type Cursor = Pick<StoredFile, "id" | "createdAt">;

export interface FileQuery {
  limit: number;
  ids?: string[] | undefined;
  purpose?: string | undefined;
  olderThan?: Cursor | undefined;
  newerThan?: Cursor | undefined;
}

class FileExpiredError extends CallpenError {
  override readonly details = { error_code: "file_expired" };
}

/** The files of the Files API: a row for each, and its blob while it lasts. */
export class Files {
  readonly blobs: Blobs;
  readonly #db: Kysely<Tables>;
  #lastCreatedAt = 0;

  constructor(db: Kysely<Tables>, blobs: Blobs) {
    this.#db = db;
    this.blobs = blobs;
  }

  /**
   * The file owns the blob from here on, so the caller need not delete it if this fails. Two requests or replicas may
   * add one `id` at once, and then both get the file that came first.
   */
  async add(who: Identity, file: NewFile, blob: StoredBlob): Promise<StoredFile> {
    const { tenant } = who;
    const { id = newId("file"), name, mimeType, downloadable, lastsMs } = file;
    // Never the same millisecond twice, so that "newest first" is the order of arrival.
    const created_at = Math.max(Date.now(), this.#lastCreatedAt + 1);
    this.#lastCreatedAt = created_at;
    const row = {
      id,
      tenant,
      owner: ownerOf(who),
      name: JSON.stringify(name),
      mime_type: (mimeType !== UNKNOWN_TYPE && mimeType) || mime.getType(name) || UNKNOWN_TYPE,
      size: blob.size,
      downloadable: Number(downloadable),
      purpose: file.purpose ?? null,
      blob_id: blob.id,
      created_at,
      content_expires_at: created_at + lastsMs,
      expires_at: created_at + lastsMs + NAME_RETENTION_MS,
    };
    try {
      await this.#db.insertInto("files").values(row).execute();
    } catch (error) {
      // After an outage the row may be there all the same, so the sweep decides.
      if (error instanceof DatabaseDownError) throw error;
      await this.blobs.delete(blob.id);
      const first = await this.known(who, id);
      if (first) return first;
      throw error;
    }
    await this.blobs.makeRoomFor(blob, tenant);
    return fileOf(row);
  }

  /** Finds a file, even one that has expired or been deleted. */
  known(who: Identity, id: string): Promise<StoredFile | undefined> {
    return this.#find({ tenant: who.tenant, owner: ownerOf(who), id });
  }

  async present(who: Identity, id: string): Promise<StoredFile> {
    return requirePresent(await this.known(who, id), id);
  }

  /** Returns a token for a link to this one file. Only its hash is stored. */
  async share({ tenant, user }: Identity, { id }: StoredFile, lastsMs: number): Promise<string> {
    const token = `link_${randomBytes(32).toString("base64url")}`;
    const user_key = user === undefined ? null : keyOfUser(user);
    const row = { hash: hashOfKey(token), tenant, user_key, file_id: id, expires_at: Date.now() + lastsMs };
    await this.#db.insertInto("file_links").values(row).execute();
    return token;
  }

  async shared(token: string): Promise<FileLink | undefined> {
    const links = this.#db.selectFrom("file_links").selectAll().where("expires_at", ">", Date.now());
    const link = await links.where("hash", "=", hashOfKey(token)).executeTakeFirst();
    if (!link) return undefined;
    const file = await this.#find({ tenant: link.tenant, id: link.file_id });
    return file?.state === "present" ? { file, tenant: link.tenant, userKey: link.user_key ?? undefined } : undefined;
  }

  async open({ id, blobId }: StoredFile): Promise<Chunks> {
    if (!blobId) throw new CallpenError("not_found", `File not found: ${id}`);
    await this.blobs.check(blobId);
    return this.blobs.read(blobId);
  }

  async *read(file: StoredFile): Chunks {
    yield* await this.open(file);
  }

  /** Lists files, newest first. With `newerThan`, the page holds the files that come just before that one. */
  async list(
    who: Identity,
    { limit, ids, purpose, olderThan, newerThan }: FileQuery,
  ): Promise<{ files: StoredFile[]; hasMore: boolean }> {
    const cursor = olderThan ?? newerThan;
    const order = newerThan ? "asc" : "desc";
    let query = this.#db
      .selectFrom("files")
      .selectAll()
      .where("tenant", "=", who.tenant)
      .where("owner", "=", ownerOf(who))
      .where("blob_id", "is not", null)
      .where("content_expires_at", ">", Date.now());
    if (ids) query = query.where("id", "in", ids);
    if (purpose) {
      const implied = sql`case downloadable when 0 then ${PURPOSES.upload} else ${PURPOSES.output} end`;
      query = query.where(sql<string>`coalesce(purpose, ${implied})`, "=", purpose);
    }
    if (cursor) {
      const position = [cursor.createdAt, cursor.id] as const;
      query = query.where((where) =>
        where(where.refTuple("created_at", "id"), newerThan ? ">" : "<", where.tuple(...position)),
      );
    }
    const rows = await query
      .orderBy("created_at", order)
      .orderBy("id", order)
      .limit(limit + 1)
      .execute();
    const files = rows.slice(0, limit).map(fileOf);
    return { files: newerThan ? files.reverse() : files, hasMore: rows.length > limit };
  }

  /** Where a page of `list` ends. */
  async cursor(who: Identity, id: string | undefined): Promise<Cursor | undefined> {
    const file = id ? await this.known(who, id) : undefined;
    if (id && !file) throw new CallpenError("invalid_request", `The cursor ${id} names no file.`);
    return file;
  }

  /** Those that are present, oldest first. */
  async withIds(who: Identity, ids: string[]): Promise<StoredFile[]> {
    return ids.length === 0 ? [] : (await this.list(who, { limit: ids.length, ids })).files.reverse();
  }

  async delete({ id, blobId }: Pick<StoredFile, "id" | "blobId">): Promise<void> {
    await this.#db.updateTable("files").set({ blob_id: null }).where("id", "=", id).execute();
    if (blobId) await this.blobs.delete(blobId);
  }

  async sweep(): Promise<void> {
    const expired = this.#db.selectFrom("files").select(["id", "blob_id as blobId"]).where("blob_id", "is not", null);
    for (const file of await expired.where("content_expires_at", "<=", Date.now()).execute()) await this.delete(file);
    await this.#db.deleteFrom("files").where("expires_at", "<=", Date.now()).execute();
  }

  async #find(asked: { tenant: string; owner?: string; id: string }): Promise<StoredFile | undefined> {
    const row = await this.#db
      .selectFrom("files")
      .selectAll()
      .where((where) => where.and(asked))
      .executeTakeFirst();
    return row?.id === asked.id ? fileOf(row) : undefined;
  }
}

export function requirePresent(file: StoredFile | undefined, id: string): StoredFile {
  if (file?.state === "present") return file;
  if (file?.state === "expired") throw new FileExpiredError("not_found", `File ${id} has expired.`);
  throw new CallpenError("not_found", `File not found: ${id}`);
}

function fileOf(row: Selectable<Tables["files"]>): StoredFile {
  return {
    id: row.id,
    name: JSON.parse(row.name),
    mimeType: row.mime_type,
    size: row.size,
    downloadable: Boolean(row.downloadable),
    purpose: row.purpose ?? (row.downloadable ? PURPOSES.output : PURPOSES.upload),
    createdAt: row.created_at,
    expiresAt: row.content_expires_at,
    state: row.content_expires_at <= Date.now() ? "expired" : row.blob_id ? "present" : "deleted",
    blobId: row.blob_id,
  };
}
