import { randomUUID } from "node:crypto";
import { type Kysely, sql } from "kysely";
import { deferred, onAbort } from "../core/async.ts";
import { HandedOverError } from "../core/errors.ts";
import { retry } from "../core/retry.ts";
import { sha256 } from "./audit-chain.ts";
import { DatabaseDownError } from "./database.ts";
import type { Tables } from "./tables.ts";

/** Another replica, or a command, decides by writing the row, so the rows are polled while any is pending. */
const POLL_MS = 250;
/** The limit is for each tenant, so that none can crowd out another's. Later ones are listed as these are decided. */
const MAX_LISTED = 100;

export interface ApprovalRequest {
  tenant: string;
  runId: string;
  tool: string;
  input: unknown;
}

export interface PendingApproval extends ApprovalRequest {
  id: string;
  createdAt: string;
  expiresAt: string;
}

export interface ApprovalWait {
  callId: number;
  until: number;
  signal: AbortSignal;
}

interface ApprovalDecision {
  approved: boolean;
  by: string;
}

export interface ApprovalAnswer extends ApprovalDecision {
  /** Deletes the row. Until then, a process that takes the call over finds the decision there, and asks nobody again. */
  forget?(): Promise<void>;
}

/** The calls that wait for a person's approval. A row holds the call's input, so it is deleted when the wait ends. */
export class Approvals {
  readonly #db: Kysely<Tables>;
  readonly #waiting = new Map<string, (answer: ApprovalDecision) => void>();
  #poll: NodeJS.Timeout | undefined;
  #isPolling = false;
  #lastCreatedAt = 0;

  constructor(db: Kysely<Tables>) {
    this.#db = db;
  }

  get waitingCount(): number {
    return this.#waiting.size;
  }

  /** Waits for the decision, or until `signal` aborts. Asking again for the same call, anywhere, shares its row. */
  async ask(
    { tenant, runId, tool, input }: ApprovalRequest,
    { callId, until, signal }: ApprovalWait,
  ): Promise<ApprovalAnswer> {
    // The input is in the id, so an answer can never be taken for another call's.
    const id = `apr_${sha256(JSON.stringify([runId, callId, tool, input])).slice(0, 24)}`;
    const created_at = Math.max(Date.now(), this.#lastCreatedAt + 1);
    this.#lastCreatedAt = created_at;
    const row = {
      id,
      tenant,
      run_id: runId,
      tool,
      input: JSON.stringify(input),
      created_at,
      approved: null,
      decided_by: null,
      asker: randomUUID(),
      expires_at: until,
    };
    const answer = deferred<ApprovalDecision>();
    this.#waiting.set(id, answer.resolve);
    this.#poll ??= setInterval(() => this.#pollDecisions().catch(() => {}), POLL_MS).unref();
    const forget = async (): Promise<void> => {
      // A replica that has lost the call must leave the answer to the next. If this fails, the sweep deletes the row.
      const own = this.#db.deleteFrom("approvals").where("id", "=", id).where("asker", "=", row.asker);
      if (!(signal.reason instanceof HandedOverError)) await own.execute().catch(() => {});
    };
    try {
      await this.#insert(row, signal);
      onAbort(signal, () => answer.reject(signal.reason));
      return { ...(await answer.promise), forget };
    } catch (error) {
      await forget();
      throw error;
    } finally {
      if (this.#waiting.get(id) === answer.resolve) this.#waiting.delete(id);
      if (this.#waiting.size === 0) this.#poll = void clearInterval(this.#poll);
    }
  }

  /** Oldest first. A `tenant` of undefined sees every tenant's. */
  async pending(tenant: string | undefined, most = MAX_LISTED): Promise<PendingApproval[]> {
    const ranked = this.#db
      .selectFrom("approvals")
      .select(["id", sql<number>`row_number() over (partition by tenant order by created_at)`.as("place")])
      .where("approved", "is", null)
      .where("expires_at", ">", Date.now())
      .$if(tenant !== undefined, (query) => query.where("tenant", "=", tenant as string));
    const rows = await this.#db
      .selectFrom("approvals")
      .innerJoin(ranked.as("ranked"), "ranked.id", "approvals.id")
      .selectAll("approvals")
      .where("place", "<=", most)
      .orderBy("created_at")
      .execute();
    return rows.map((row) => {
      const [createdAt = "", expiresAt = ""] = [row.created_at, row.expires_at].map((time) =>
        new Date(time).toISOString(),
      );
      const { id, tool, run_id: runId } = row;
      return { id, tenant: row.tenant, runId, tool, input: JSON.parse(row.input), createdAt, expiresAt };
    });
  }

  /** Only the first decision on a call counts. Returns whether this was the first. */
  async decide(id: string, { approved, by }: ApprovalDecision, tenant: string | undefined): Promise<boolean> {
    const { numUpdatedRows } = await this.#db
      .updateTable("approvals")
      .set({ approved: Number(approved), decided_by: by })
      .where((where) => where.and({ id, ...(tenant !== undefined && { tenant }) }))
      .where("approved", "is", null)
      .where("expires_at", ">", Date.now())
      .executeTakeFirstOrThrow();
    if (numUpdatedRows > 0) this.#waiting.get(id)?.({ approved, by });
    return numUpdatedRows > 0;
  }

  /** Deletes the pending approvals of a run that ended while no process held it. */
  async withdraw(runId: string): Promise<void> {
    await this.#db.deleteFrom("approvals").where("run_id", "=", runId).execute();
  }

  /** Retries while the database is down, since an outage must not count as a denial. */
  async #insert(row: Tables["approvals"], signal: AbortSignal): Promise<void> {
    const insert = this.#db.insertInto("approvals").values(row);
    const upsert = insert.onConflict((conflict) => conflict.column("id").doUpdateSet({ asker: row.asker }));
    await retry(() => upsert.execute(), { signal, shouldRetry: ({ error }) => error instanceof DatabaseDownError });
  }

  async #pollDecisions(): Promise<void> {
    if (this.#isPolling) return;
    this.#isPolling = true;
    const decided = await this.#db
      .selectFrom("approvals")
      .select(["id", "approved", "decided_by"])
      .where("approved", "is not", null)
      .execute()
      .finally(() => {
        this.#isPolling = false;
      });
    for (const { id, approved, decided_by } of decided) {
      this.#waiting.get(id)?.({ approved: approved === 1, by: decided_by ?? "unknown" });
    }
  }
}
