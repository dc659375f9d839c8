// Finds runs. Every index of the history holds all the columns that can be filtered by, in the order of the pages. So
// whichever one the database picks, the worst query is one pass over an index, and it reads only the rows that it returns.
import { sql } from "kysely";
import { keyOfUser } from "../../core/identity.ts";
import type { Connection } from "../database.ts";
import { isAmong } from "../upsert.ts";
import { type RunSummary, summaryOf } from "./views.ts";

/** Where a run stands among the others. */
export interface Position {
  startedAt: number;
  id: string;
}

export interface RunFilter {
  id?: string | undefined;
  tenant?: string | undefined;
  user?: string | undefined;
  tool?: string | undefined;
  outcome?: string | undefined;
  /** Whether a call has failed. */
  failed?: boolean | undefined;
  since?: number | undefined;
  until?: number | undefined;
  after?: Position | undefined;
  limit: number;
}

export interface RunPage {
  data: RunSummary[];
  has_more: boolean;
  next_page: string | null;
}

/** Newest first. */
export async function findRuns(connection: Connection, filter: RunFilter): Promise<RunPage> {
  const found = await findPositions(connection, filter);
  const page = found.slice(0, filter.limit);
  const last = found.length > page.length ? page.at(-1) : undefined;
  const ids = page.map(({ id }) => id);
  return {
    data: await summariesOf(connection, ids),
    has_more: last !== undefined,
    next_page: last ? `${last.startedAt}_${last.id}` : null,
  };
}

function findPositions({ db }: Connection, filter: RunFilter): Promise<Position[]> {
  const { id, tenant, user, tool, outcome, failed, since, until = Number.MAX_SAFE_INTEGER, after, limit } = filter;
  const equal = {
    id,
    tenant,
    outcome,
    user_key: user && keyOfUser(user),
    tool: tool && JSON.stringify(tool),
    failed: failed === undefined ? undefined : Number(failed),
  };
  // Given two upper bounds, SQLite may start from the looser one.
  const before = after && after.startedAt < until ? after : { startedAt: until, id: "" };
  return db
    .selectFrom(tool ? "run_tools" : "run_history")
    .select(["started_at as startedAt", "id"])
    .where((where) => where.and(equal))
    .where(sql<boolean>`(started_at, id) < (${before.startedAt}, ${before.id})`)
    .$if(since !== undefined, (query) => query.where("started_at", ">=", since as number))
    .orderBy("started_at", "desc")
    .orderBy("id", "desc")
    .limit(limit + 1)
    .execute();
}

export async function summariesOf({ db, dialect }: Connection, ids: string[]): Promise<RunSummary[]> {
  const rows = await db
    .selectFrom("run_history as run")
    .leftJoin("run_calls as call", (join) =>
      join.onRef("call.run_id", "=", "run.id").onRef("call.id", "=", "run.first_failed_call"),
    )
    .selectAll("run")
    .select(["call.tool", "call.is_known", "call.decision", "call.status", "call.limit_name"])
    .select((columns) =>
      columns
        .selectFrom("approvals")
        .select("approvals.id")
        .whereRef("approvals.run_id", "=", "run.id")
        .where("approved", "is", null)
        .where("expires_at", ">", Date.now())
        .limit(1)
        .as("approval_id"),
    )
    .where(isAmong(dialect, "run.id", ids))
    .orderBy("run.started_at", "desc")
    .orderBy("run.id", "desc")
    .execute();
  return rows.map(summaryOf);
}
