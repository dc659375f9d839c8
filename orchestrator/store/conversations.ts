// What a door keeps for clients that do not send it back. A conversation is a tree of entries. Each holds only what it
// adds to its parent, so n turns cost n.
import { type Kysely, type Selectable, sql } from "kysely";
import { parseExactly } from "../../protocol/exact-json.ts";
import { STEP_BYTES } from "../core/json-reader.ts";
import { paced } from "../core/pace.ts";
import { parsePaced, stringifyPaced } from "../core/paced-json.ts";
import type { Blobs } from "./blobs.ts";
import { prepared } from "./prepared.ts";
import type { RecentEntries } from "./recent-entries.ts";
import type { Tables } from "./tables.ts";

/** About what a row and its indexes take beside the content. */
const ROW_BYTES = 256;
/** A conversation is counted with up to this much room to grow, so that most entries need no write to the ledger. */
const MAX_SPARE_BYTES = 64 * 1024;
const MAX_FOUND = 100;
const SWEEP_BATCH = 1000;

export interface Entry<Content = unknown> {
  /** Unique in its tenant. */
  id: string;
  conversationId: string;
  parentId: string | null;
  /** Its conversation's, when the entry was read. That is only ever put off. */
  expiresAt: number;
  /** Other requests may hold the same object, so it must not be changed. */
  content: Content;
}

type Parent = Pick<Entry, "id" | "conversationId" | "expiresAt">;
type Place = Pick<Entry, "conversationId" | "expiresAt">;

export interface NewEntry {
  id: string;
  /** For `find`. Several entries may have the same. */
  key?: string | undefined;
  /** Without one, the entry begins a conversation. */
  parent?: Parent | undefined;
  /** Any JSON. It must be readable by every later release. */
  content: unknown;
  /** The whole conversation is kept for about this long from now. */
  lastsMs: number;
}

export class Conversations {
  readonly #db: Kysely<Tables>;
  readonly #blobs: Blobs;
  readonly #recent: RecentEntries<Entry> | undefined;

  constructor(db: Kysely<Tables>, blobs: Blobs, recent: RecentEntries<Entry> | undefined) {
    this.#db = db;
    this.#blobs = blobs;
    this.#recent = recent;
  }

  /** Rejects if the tenant's storage is full. Call it before the work, since `add` refuses nothing. */
  checkRoom(tenant: string, bytes = 0): Promise<void> {
    return this.#blobs.checkRoom(tenant, bytes + ROW_BYTES);
  }

  /** Does nothing if the id is taken, as it is when a retry gets the reply of its first attempt. */
  async add(tenant: string, { id, key, parent, content, lastsMs }: NewEntry): Promise<void> {
    const json = await stringifyPaced(content);
    const bytes = Buffer.byteLength(json) + ROW_BYTES;
    const { conversationId, expiresAt } = await this.#makeRoom(tenant, parent, bytes, lastsMs);
    const parentId = parent?.id ?? null;
    const row = { tenant, id, key: key ?? null, conversationId, parentId, now: Date.now(), json };
    if (!(await insertEntry(this.#db, row)).numAffectedRows) return this.#shrink(tenant, conversationId, bytes);
    this.#recent?.put(tenant, { id, conversationId, parentId, expiresAt, content }, bytes);
  }

  /** Keeps the entry's conversation for about this long from now. */
  async renew(tenant: string, entry: Parent, lastsMs: number): Promise<void> {
    if (lastsAbout(entry, lastsMs)) return;
    await addBytes(this.#db, { conversationId: entry.conversationId, bytes: 0, expiresAt: Date.now() + lastsMs });
    this.#recent?.forget(tenant, entry.id);
  }

  async get<Content>(tenant: string, id: string): Promise<Entry<Content> | undefined> {
    const [row] = (await selectEntry(this.#db, { tenant, id, now: Date.now() })).rows;
    return row && entryOf(row);
  }

  /** The ids of the entries that have this key, newest first. */
  async find(tenant: string, key: string, limit = MAX_FOUND): Promise<string[]> {
    return (await selectByKey(this.#db, { tenant, key, limit, now: Date.now() })).rows.map(({ id }) => id);
  }

  /** As `find`, with their content. */
  async findWhole<Content>(tenant: string, key: string, limit: number): Promise<Entry<Content>[]> {
    const query = unexpired(this.#db, { tenant, now: Date.now() }).select([...COLUMNS, "expires_at"]);
    const rows = await query.where("key", "=", key).orderBy("created_at", "desc").limit(limit).execute();
    return Promise.all(rows.map((row) => entryOf<Content>(row)));
  }

  /** An entry and its ancestors, oldest first. It is empty if any of them is gone. */
  async path<Content>(tenant: string, id: string): Promise<Entry<Content>[]> {
    const recent = this.#recent?.path(tenant, id);
    if (recent) return recent as Entry<Content>[];
    const { rows } = await selectPath(this.#db, { tenant, id, now: Date.now() });
    const entries: Entry<Content>[] = [];
    if (rows[0]?.parent_id === null) for (const row of rows) entries.push(await entryOf(row));
    return entries;
  }

  /** Succeeds for one claimant only, on any replica, until `unclaim`. */
  async claim(tenant: string, id: string, claimant: string): Promise<boolean> {
    const update = this.#entry(tenant, id)
      .set({ claimed_by: claimant })
      .where((where) => where("claimed_by", "is", null).or("claimed_by", "=", claimant));
    return (await update.executeTakeFirstOrThrow()).numUpdatedRows > 0;
  }

  async unclaim(tenant: string, id: string): Promise<void> {
    await this.#entry(tenant, id).set({ claimed_by: null }).execute();
  }

  /** Returns whether there was such an entry. */
  async delete(tenant: string, id: string): Promise<boolean> {
    if (!(await this.get(tenant, id))) return false;
    const removal = this.#db.deleteFrom("entries").where((where) => where.and({ tenant, id }));
    const row = await removal.returning(["conversation_id", "content"]).executeTakeFirst();
    this.#recent?.forget(tenant, id);
    if (row) await this.#shrink(tenant, row.conversation_id, Buffer.byteLength(row.content) + ROW_BYTES);
    return row !== undefined;
  }

  async sweep(): Promise<void> {
    const expired = this.#db.selectFrom("conversations").select("id").where("expires_at", "<=", Date.now());
    for (const { id } of await expired.limit(SWEEP_BATCH).execute()) {
      const isGone = await this.#db.transaction().execute(async (db) => {
        const removal = db.deleteFrom("conversations").where("id", "=", id).where("expires_at", "<=", Date.now());
        if (!(await removal.executeTakeFirstOrThrow()).numDeletedRows) return false;
        await db.deleteFrom("entries").where("conversation_id", "=", id).execute();
        return true;
      });
      if (isGone) await this.#blobs.delete(id);
    }
  }

  #entry(tenant: string, id: string) {
    return this.#db.updateTable("entries").where((where) => where.and({ tenant, id }));
  }

  /** Counts the bytes in the parent's conversation, or in a new one if that is gone. */
  async #makeRoom(tenant: string, parent: Parent | undefined, bytes: number, lastsMs: number): Promise<Place> {
    const expiresAt = Date.now() + lastsMs;
    const growth = parent && { conversationId: parent.conversationId, bytes, expiresAt };
    if (growth && lastsAbout(parent, lastsMs) && (await addIfRoom(this.#db, growth)).numAffectedRows) return parent;
    const grown = growth && (await addBytes(this.#db, growth)).rows[0];
    const conversation = grown ?? (await this.#begin(tenant, bytes, expiresAt));
    if (conversation.size > conversation.room) await this.#setRoom(tenant, conversation);
    return { conversationId: conversation.id, expiresAt };
  }

  async #begin(tenant: string, size: number, expires_at: number): Promise<Tables["conversations"]> {
    const row = { id: await this.#blobs.openTally(tenant), size, room: 0, expires_at };
    await this.#db.insertInto("conversations").values(row).execute();
    return row;
  }

  async #shrink(tenant: string, id: string, bytes: number): Promise<void> {
    const update = this.#db.updateTable("conversations").set({ size: sql`size - ${bytes}` });
    const row = await update.where("id", "=", id).returningAll().executeTakeFirst();
    if (row) await this.#setRoom(tenant, row);
  }

  async #setRoom(tenant: string, { id, size }: Tables["conversations"]): Promise<void> {
    const room = size + Math.min(3 * size, MAX_SPARE_BYTES);
    await this.#blobs.setTally({ id, size: room }, tenant);
    await setRoom(this.#db, { id, room });
  }
}

/** Putting the expiry off by less than 1% is not worth a write. */
function lastsAbout({ expiresAt }: Place, lastsMs: number): boolean {
  return expiresAt >= Date.now() + lastsMs * 0.99;
}

const COLUMNS = ["entries.id", "entries.conversation_id", "entries.parent_id", "entries.content"] as const;
type Row = Pick<Selectable<Tables["entries"]>, "id" | "conversation_id" | "parent_id" | "content"> & {
  expires_at: number;
};
type Lookup = { tenant: string; now: number };

async function entryOf<Content>(row: Row): Promise<Entry<Content>> {
  const { id, conversation_id, parent_id, expires_at, content: json } = row;
  // Each request reads all the entries of its conversation, and nearly all are too short to be worth cutting up.
  const parse = (): unknown =>
    json.length > STEP_BYTES ? parsePaced(Buffer.from(json), { parse: parseExactly }) : parseExactly(json);
  const content = (await paced(parse)) as Content;
  return { id, conversationId: conversation_id, parentId: parent_id, expiresAt: expires_at, content };
}

function unexpired(db: Kysely<Tables>, { tenant, now }: Lookup) {
  const all = db.selectFrom("entries").innerJoin("conversations", "conversations.id", "entries.conversation_id");
  return all.where("entries.tenant", "=", tenant).where("conversations.expires_at", ">", now);
}

const selectEntry = prepared((db, asked: Lookup & { id: string }) =>
  unexpired(db, asked)
    .select([...COLUMNS, "expires_at"])
    .where("entries.id", "=", asked.id),
);

const selectByKey = prepared((db, asked: Lookup & { key: string; limit: number }) =>
  unexpired(db, asked)
    .select("entries.id")
    .where("key", "=", asked.key)
    .orderBy("created_at", "desc")
    .limit(asked.limit),
);

const selectPath = prepared((db, asked: Lookup & { id: string }) =>
  db
    .withRecursive("path", (self) =>
      unexpired(db, asked)
        .select([...COLUMNS, "expires_at", sql<number>`0`.as("depth")])
        .where("entries.id", "=", asked.id)
        .unionAll(
          self
            .selectFrom("path")
            .innerJoin("entries", "entries.id", "path.parent_id")
            .select([...COLUMNS, "expires_at", sql<number>`depth + 1`.as("depth")])
            .where("entries.tenant", "=", asked.tenant),
        ),
    )
    .selectFrom("path")
    .selectAll()
    .orderBy("depth", "desc"),
);

const addBytes = prepared((db, growth: { conversationId: string; bytes: number; expiresAt: number }) =>
  db
    .updateTable("conversations")
    .set({ size: sql`size + ${growth.bytes}`, expires_at: growth.expiresAt })
    .where("id", "=", growth.conversationId)
    .returningAll(),
);

const addIfRoom = prepared((db, { conversationId, bytes }: { conversationId: string; bytes: number }) =>
  db
    .updateTable("conversations")
    .set({ size: sql`size + ${bytes}` })
    .where("id", "=", conversationId)
    .where("room", ">=", sql<number>`size + ${bytes}`),
);

const setRoom = prepared((db, { id, room }: { id: string; room: number }) =>
  db.updateTable("conversations").set({ room }).where("id", "=", id),
);

type EntryValues = Lookup & Omit<Entry, "content" | "expiresAt"> & { key: string | null; json: string };

const insertEntry = prepared((db, { tenant, id, key, conversationId, parentId, now, json }: EntryValues) =>
  db
    .insertInto("entries")
    .values({
      tenant,
      id,
      key,
      conversation_id: conversationId,
      parent_id: parentId,
      created_at: now,
      content: json,
    })
    .onConflict((conflict) => conflict.doNothing()),
);
