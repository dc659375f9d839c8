// A migration that has been released never changes: add another.
import { type CreateTableBuilder, type Kysely, sql } from "kysely";
import { CallpenError } from "../core/errors.ts";
import type { Dialect } from "./database.ts";
import { lock } from "./lock.ts";

type Database = Kysely<{ schema_version: { version: number } }>;
type Migration = (db: Database, dialect: Dialect) => Promise<void>;

function expiringTable(db: Database, name: string): CreateTableBuilder<string, "expires_at"> {
  return db.schema.createTable(name).addColumn("expires_at", "bigint", (column) => column.notNull());
}

/**
 * These triggers guard only against mistakes. The database's owner can drop them; tampering is shown by the hash chain.
 */
const APPEND_ONLY: Record<Dialect, string[]> = {
  sqlite: ["update", "delete"].map(
    (change) => `create trigger audit_no_${change} before ${change} on audit
      begin select raise(abort, 'the audit log is append-only'); end`,
  ),
  postgres: [
    `create function audit_refuse() returns trigger language plpgsql
      as $$ begin raise exception 'the audit log is append-only'; end $$`,
    "create trigger audit_no_change before update or delete or truncate on audit execute function audit_refuse()",
  ],
};

/** Lets a prune delete. It has this row in `settings` only inside its own transactions, so nobody else ever sees it. */
const IS_PRUNING = "exists (select 1 from settings where name = 'pruning')";
const PRUNABLE: Record<Dialect, string[]> = {
  sqlite: [
    "drop trigger audit_no_delete",
    `create trigger audit_no_delete before delete on audit when not ${IS_PRUNING}
      begin select raise(abort, 'the audit log is append-only'); end`,
    // A writer learns that it is behind by finding its number taken, which a number that was pruned no longer is.
    `create trigger audit_no_refill before insert on audit when new.seq < (select min(seq) from audit)
      begin select raise(abort, 'the audit log is append-only'); end`,
  ],
  postgres: [
    `create or replace function audit_refuse() returns trigger language plpgsql as $$ begin
      if tg_op = 'DELETE' and ${IS_PRUNING} then return null; end if;
      raise exception 'the audit log is append-only'; end $$`,
  ],
};

const MIGRATIONS: Migration[] = [
  async function firstTables(db) {
    await db.schema
      .createTable("settings")
      .addColumn("name", "text", (column) => column.primaryKey())
      .addColumn("value", "text", (column) => column.notNull())
      .execute();
    await expiringTable(db, "containers")
      .addColumn("id", "text", (column) => column.primaryKey())
      .addColumn("tenant", "text", (column) => column.notNull())
      .addColumn("created_at", "bigint", (column) => column.notNull())
      .addColumn("state", "text", (column) => column.notNull())
      .addColumn("archive_id", "text")
      .execute();
    await expiringTable(db, "turns")
      .addColumn("tenant", "text", (column) => column.notNull())
      .addColumn("key", "text", (column) => column.notNull())
      .addColumn("container_id", "text", (column) => column.notNull())
      .addColumn("pause", "text", (column) => column.notNull())
      .addColumn("digest", "text")
      .addColumn("progress", "text")
      .addPrimaryKeyConstraint("turns_key", ["tenant", "key", "container_id"])
      .execute();
    await expiringTable(db, "runs")
      .addColumn("id", "text", (column) => column.primaryKey())
      .addColumn("container_id", "text", (column) => column.notNull())
      .addColumn("result", "text", (column) => column.notNull())
      .execute();
    await expiringTable(db, "files")
      .addColumn("id", "text", (column) => column.primaryKey())
      .addColumn("tenant", "text", (column) => column.notNull())
      .addColumn("name", "text", (column) => column.notNull())
      .addColumn("mime_type", "text", (column) => column.notNull())
      .addColumn("size", "bigint", (column) => column.notNull())
      .addColumn("downloadable", "integer", (column) => column.notNull())
      .addColumn("blob_id", "text")
      .addColumn("created_at", "bigint", (column) => column.notNull())
      .addColumn("content_expires_at", "bigint", (column) => column.notNull())
      .execute();
    await db.schema.createIndex("files_newest").on("files").columns(["tenant", "created_at", "id"]).execute();
    await db.schema.createIndex("files_content").on("files").columns(["blob_id", "content_expires_at"]).execute();
    for (const table of ["containers", "turns", "runs", "files"]) {
      await db.schema.createIndex(`${table}_expiry`).on(table).column("expires_at").execute();
    }
  },

  async function keysApprovalsAndAudit(db, dialect) {
    await db.schema
      .createTable("api_keys")
      .addColumn("id", "text", (column) => column.primaryKey())
      .addColumn("hash", "text", (column) => column.notNull().unique())
      .addColumn("tenant", "text")
      .addColumn("admin", "integer", (column) => column.notNull())
      .addColumn("label", "text", (column) => column.notNull())
      .addColumn("created_at", "bigint", (column) => column.notNull())
      .addColumn("revoked_at", "bigint")
      .execute();
    await expiringTable(db, "approvals")
      .addColumn("id", "text", (column) => column.primaryKey())
      .addColumn("tenant", "text", (column) => column.notNull())
      .addColumn("run_id", "text", (column) => column.notNull())
      .addColumn("tool", "text", (column) => column.notNull())
      .addColumn("approved", "integer")
      .addColumn("decided_by", "text")
      .addColumn("created_at", "bigint", (column) => column.notNull())
      .addColumn("input", "text", (column) => column.notNull())
      .execute();
    await db.schema
      .createTable("audit")
      .addColumn("seq", "bigint", (column) => column.primaryKey())
      .addColumn("hash", "text", (column) => column.notNull())
      .addColumn("line", "text", (column) => column.notNull())
      .execute();
    for (const statement of APPEND_ONLY[dialect]) await sql.raw(statement).execute(db);
  },

  async function leases(db) {
    await expiringTable(db, "replicas")
      .addColumn("id", "text", (column) => column.primaryKey())
      .execute();
    const containers = db.schema.alterTable("containers");
    for (const name of ["sandbox_id", "run_id", "tools"]) await containers.addColumn(name, "text").execute();
    for (const name of ["epoch", "busy"]) {
      await containers.addColumn(name, "integer", (column) => column.notNull().defaultTo(0)).execute();
    }
    for (const table of [containers, db.schema.alterTable("turns")]) {
      await table.addColumn("holder", "text", (column) => column.notNull().defaultTo("")).execute();
    }
    const live = db.schema.createIndex("containers_live").on("containers").column("tenant");
    await live.where(sql<boolean>`(sandbox_id is not null or busy = 1)`).execute();
  },

  async function sharedCounts(db) {
    await db.schema
      .createTable("blobs")
      .addColumn("id", "text", (column) => column.primaryKey())
      .addColumn("tenant", "text", (column) => column.notNull())
      .addColumn("size", "bigint", (column) => column.notNull())
      .addColumn("idle_since", "bigint")
      .addColumn("check_at", "bigint", (column) => column.notNull())
      .execute();
    await db.schema.createIndex("blobs_check").on("blobs").column("check_at").execute();
    const isIdle = sql<boolean>`idle_since is not null`;
    await db.schema.createIndex("blobs_idle").on("blobs").column("idle_since").where(isIdle).execute();
    await db.schema.createIndex("blobs_idle_of").on("blobs").columns(["tenant", "idle_since"]).where(isIdle).execute();
    await db.schema.createIndex("containers_archive").on("containers").column("archive_id").execute();
    await db.schema
      .createTable("storage")
      .addColumn("tenant", "text", (column) => column.primaryKey())
      .addColumn("bytes", "bigint", (column) => column.notNull())
      .execute();
    await sql`insert into storage values ('*', 0)`.execute(db);
    await db.schema
      .createTable("rates")
      .addColumn("tenant", "text", (column) => column.notNull())
      .addColumn("rate", "text", (column) => column.notNull())
      .addColumn("used", "bigint", (column) => column.notNull())
      .addColumn("ends_at", "bigint", (column) => column.notNull())
      .addPrimaryKeyConstraint("rates_key", ["tenant", "rate"])
      .execute();
    await db.schema.alterTable("approvals").addColumn("asker", "text").execute();
  },

  async function conversationsAndFileLinks(db) {
    await expiringTable(db, "conversations")
      .addColumn("id", "text", (column) => column.primaryKey())
      .addColumn("size", "bigint", (column) => column.notNull())
      .addColumn("room", "bigint", (column) => column.notNull())
      .execute();
    await db.schema
      .createTable("entries")
      .addColumn("tenant", "text", (column) => column.notNull())
      .addColumn("id", "text", (column) => column.notNull())
      .addColumn("key", "text")
      .addColumn("conversation_id", "text", (column) => column.notNull())
      .addColumn("parent_id", "text")
      .addColumn("claimed_by", "text")
      .addColumn("created_at", "bigint", (column) => column.notNull())
      .addColumn("content", "text", (column) => column.notNull())
      .addPrimaryKeyConstraint("entries_id", ["tenant", "id"])
      .execute();
    await db.schema.createIndex("entries_key").on("entries").columns(["tenant", "key", "created_at"]).execute();
    await db.schema.createIndex("entries_conversation").on("entries").column("conversation_id").execute();
    await expiringTable(db, "file_links")
      .addColumn("hash", "text", (column) => column.primaryKey())
      .addColumn("tenant", "text", (column) => column.notNull())
      .addColumn("file_id", "text", (column) => column.notNull())
      .execute();
    for (const table of ["conversations", "file_links"]) {
      await db.schema.createIndex(`${table}_expiry`).on(table).column("expires_at").execute();
    }
  },

  async function skills(db) {
    await db.schema
      .createTable("skills")
      .addColumn("id", "text", (column) => column.primaryKey())
      .addColumn("tenant", "text", (column) => column.notNull())
      .addColumn("name", "text", (column) => column.notNull())
      .addColumn("label", "text", (column) => column.notNull())
      .addColumn("first_number", "bigint", (column) => column.notNull())
      .addColumn("last_number", "bigint", (column) => column.notNull())
      .execute();
    await db.schema.createIndex("skills_newest").on("skills").columns(["tenant", "first_number"]).execute();
    await db.schema
      .createTable("skill_versions")
      .addColumn("id", "text", (column) => column.primaryKey())
      .addColumn("skill_id", "text", (column) => column.notNull())
      .addColumn("number", "bigint", (column) => column.notNull())
      .addColumn("blob_id", "text", (column) => column.notNull().unique())
      .addColumn("description", "text", (column) => column.notNull())
      .addColumn("directory", "text", (column) => column.notNull())
      .addUniqueConstraint("skill_versions_number", ["skill_id", "number"])
      .execute();
  },

  async function operations(db, dialect) {
    await addSessionsAndOwners(db);
    await addRunHistory(db);
    await addApprovalScopesAndCancels(db);
    for (const statement of PRUNABLE[dialect]) await sql.raw(statement).execute(db);
  },

  async function linkUsersAndFilePurposes(db) {
    await db.schema.alterTable("file_links").addColumn("user_key", "text").execute();
    await db.schema.alterTable("files").addColumn("purpose", "text").execute();
  },
];

async function addSessionsAndOwners(db: Database): Promise<void> {
  await db.schema.alterTable("api_keys").addColumn("expires_at", "bigint").execute();
  await expiringTable(db, "sessions")
    .addColumn("hash", "text", (column) => column.primaryKey())
    .addColumn("tenant", "text")
    .addColumn("name", "text", (column) => column.notNull())
    .execute();
  for (const table of ["containers", "files"]) {
    const change = db.schema.alterTable(table);
    await change.addColumn("owner", "text", (column) => column.notNull().defaultTo("")).execute();
  }
  const byOwner = db.schema.createIndex("files_newest").on("files").columns(["tenant", "owner", "created_at", "id"]);
  await db.schema.dropIndex("files_newest").execute();
  await byOwner.execute();
}

async function addRunHistory(db: Database): Promise<void> {
  const findable = `id text not null, started_at bigint not null, tenant text not null, user_key text,
    outcome text not null, failed integer not null`;
  const filters = ["failed", "outcome", "tenant", "user_key"];
  /** It holds every filter's column, so that a search never reads a row that it then rejects. */
  const index = (table: string, ...first: string[]): string => {
    const columns = new Set([...first, "started_at", "id", ...filters]);
    return `create index ${table}_by_${first.at(-1) ?? "time"} on ${table} (${[...columns]})`;
  };
  for (const statement of [
    `create table run_history (${findable}, user_name text, model text, container_id text not null,
      kind text not null, return_code bigint, exception text, duration_us bigint, output_bytes bigint not null,
      call_count bigint not null, failed_calls bigint not null, first_failed_call bigint,
      tool_bytes bigint not null, size bigint not null, primary key (id))`,
    index("run_history"),
    ...filters.map((column) => index("run_history", column)),
    `create table run_tools (${findable}, tool text not null, primary key (id, tool))`,
    index("run_tools", "tool"),
    index("run_tools", "tool", "tenant"),
    `create table run_calls (run_id text not null, id bigint not null, tool text not null, is_known integer,
      started_us bigint, asked_by text, asked_bytes bigint, decided_us bigint, decision text, decided_by text,
      decided_label text, scope text, ended_us bigint, status text, limit_name text, result_bytes bigint,
      primary key (run_id, id))`,
    `create table run_texts (run_id text not null, call_id bigint not null, name text not null,
      part integer not null, text text not null, primary key (run_id, call_id, name, part))`,
    "create table history_sizes (tenant text not null primary key, bytes bigint not null)",
    `create table token_usage (bucket text not null, time bigint not null, tenant text not null, model text not null,
      runs bigint not null, input_tokens bigint not null, output_tokens bigint not null,
      primary key (bucket, time, tenant, model))`,
  ]) {
    await sql.raw(statement).execute(db);
  }
}

async function addApprovalScopesAndCancels(db: Database): Promise<void> {
  const [approvals, containers] = [db.schema.alterTable("approvals"), db.schema.alterTable("containers")];
  for (const name of ["user_name", "scope", "decided_label"]) await approvals.addColumn(name, "text").execute();
  await approvals.addColumn("notified", "integer", (column) => column.notNull().defaultTo(0)).execute();
  await db.schema.createIndex("approvals_run").on("approvals").columns(["run_id", "tool", "scope"]).execute();
  await containers.addColumn("cancelled", "integer", (column) => column.notNull().defaultTo(0)).execute();
  await containers.addColumn("code", "text").execute();
  const cancelled = db.schema.createIndex("containers_cancelled").on("containers").column("id");
  await cancelled.where(sql<boolean>`cancelled = 1`).execute();
}

export const SCHEMA_VERSION = MIGRATIONS.length;

/** Applies the missing migrations in one transaction. */
export function migrate<Tables>(db: Kysely<Tables>, dialect: Dialect): Promise<void> {
  return db.transaction().execute((transaction) => migrateTo(SCHEMA_VERSION, transaction, dialect));
}

/** Call it in a transaction. A restore stops at its backup's version, to load rows that have that shape. */
export async function migrateTo<Tables>(target: number, transaction: Kysely<Tables>, dialect: Dialect): Promise<void> {
  const db = transaction as unknown as Database;
  await lock(db, dialect, "migration");
  await sql`create table if not exists schema_version (version integer not null)`.execute(db);
  const version = await schemaVersionOf(db);
  if (version === target) return;
  for (const migration of MIGRATIONS.slice(version, target)) await migration(db, dialect);
  await db.deleteFrom("schema_version").execute();
  await db.insertInto("schema_version").values({ version: target }).execute();
}

/** Throws if it is newer than this callpen knows. */
export async function schemaVersionOf<Tables>(db: Kysely<Tables>): Promise<number> {
  const row = await (db as unknown as Database).selectFrom("schema_version").select("version").executeTakeFirst();
  const version = row?.version ?? 0;
  if (version <= SCHEMA_VERSION) return version;
  const versions = `has version ${version}, and this callpen knows ${SCHEMA_VERSION}`;
  throw new CallpenError("invalid_option", `it ${versions}: a newer callpen wrote it. Upgrade callpen`);
}
