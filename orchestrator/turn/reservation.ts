// What a request must have to itself before its turn begins: its container, and the record that makes it safe to retry.

import { CallpenError } from "../core/errors.ts";
import { extend } from "../core/extend.ts";
import type { Identity } from "../core/identity.ts";
import { seconds } from "../core/limits.ts";
import { pollUntil, retry } from "../core/retry.ts";
import type { ContainerHandle } from "../durable/handles.ts";
import type { TurnKey, TurnRow } from "../store/turn-rows.ts";
import { type Question, workIn } from "./changed-request.ts";
import type { Pause, Progress } from "./records.ts";
import { invalidRequest } from "./refusals.ts";
import type { CodeRequest } from "./request.ts";
import type { TurnServices } from "./services.ts";
import { chooseSkills, type RequestSkills } from "./skills.ts";
import type { TurnOptions, TurnRecord } from "./turn-state.ts";

/** A store that has been down for this long is not worth waiting for. */
const UNLOCK_RETRY_MS = 3_600_000;

/** What a request has in common with its retries. */
export interface RetryKey {
  key: string;
  /** The digest of what no later request with this key may change. */
  digest: string;
  /** A request that changes this gets a new reply. */
  question: Question;
}

interface Arrival extends Identity {
  request: CodeRequest;
  key: RetryKey | undefined;
  signal: AbortSignal;
}

interface TurnLock {
  turn: TurnKey;
  holder: string;
}

/** The turn releases the container; `unlock` must follow it. */
export interface Reservation extends Pick<TurnOptions, "container" | "record"> {
  skills: RequestSkills;
  unlock(): void;
}

export async function reserve(services: TurnServices, arrival: Arrival): Promise<Reservation> {
  const { registry, store } = services;
  const { request, tenant, key, signal } = arrival;
  let container =
    request.containerId === undefined ? undefined : await registry.take(arrival, request.containerId, signal);
  let locked: TurnLock | undefined;
  const unlock = (): void => locked && unlockInBackground(services, locked);
  try {
    let row = key && (await findRow(services, arrival, key));
    if (row && store.isShared && !container) {
      locked = { turn: row, holder: store.turns.newHolder() };
      row = await lock(services, locked, signal);
    }
    if (row) checkUser(services, arrival, row);
    if (key) checkPause(request, row?.pause as Pause | undefined);
    const record = row && key && extend(await bind(services, request, row, key), { holder: locked?.holder });
    const containerId = record?.progress?.containerId ?? record?.turn.containerId;
    if (containerId) container ??= await registry.take(arrival, containerId, signal);
    const hasBegun = Boolean(record?.pause || record?.progress);
    const skills = await chooseSkills(services.skills, request, { tenant, earlier: container?.skills, hasBegun });
    if (!hasBegun && request.offer.serverTools.size > 0) await checkQuotas(services, arrival, container);
    return { container, record, skills, unlock };
  } catch (error) {
    container?.release();
    unlock();
    throw error;
  }
}

async function findRow(
  { store, retentionMs }: TurnServices,
  { request, tenant }: Arrival,
  { key }: RetryKey,
): Promise<TurnRow | undefined> {
  if (request.continuation) return store.turns.get(tenant, key, request.containerId);
  await store.turns.open({ tenant, key, containerId: "" }, Date.now() + retentionMs);
  return store.turns.get(tenant, key, "");
}

/** Returns the row as the process before left it. */
async function lock(
  { store, limits }: TurnServices,
  { turn, holder }: TurnLock,
  signal: AbortSignal,
): Promise<TurnRow | undefined> {
  if (await pollUntil(() => store.turns.lock(turn, holder), limits.queueMs, signal)) {
    return store.turns.get(turn.tenant, turn.key, turn.containerId);
  }
  const problem = `Another gateway has been answering this request for ${seconds(limits.queueMs)} s (limits.queueMs).`;
  throw new CallpenError("at_capacity", problem);
}

function unlockInBackground({ store, closing }: TurnServices, { turn, holder }: TurnLock): void {
  const unlock = (): Promise<void> => store.turns.unlock(turn, holder);
  // The first try is made even while the pen closes.
  unlock().catch(() => retry(unlock, { maxRetryTime: UNLOCK_RETRY_MS, signal: closing }).catch(() => {}));
}

/** Ties the row to the first answer that comes for it. A retry gives the same answer, and any other is refused. */
async function bind(
  { store, retentionMs }: TurnServices,
  { continuation, body }: CodeRequest,
  row: TurnRow,
  { digest, question }: RetryKey,
): Promise<TurnRecord> {
  if (!(await store.turns.bind(row, digest, Date.now() + retentionMs))) {
    throw invalidRequest(
      continuation
        ? "These tool_use ids were already answered with other results, and the code has gone on with those."
        : "This Idempotency-Key was already used for another request.",
    );
  }
  const earlier = row.progress as Progress | undefined;
  const record = { turn: row, pause: row.pause as Pause | undefined, question };
  if (earlier?.question !== undefined && earlier.question !== (await question())) {
    return { ...record, progress: { ...workIn(earlier), question: await question() } };
  }
  // So far only code has run, which it would have done for any model.
  return extend(record, { progress: earlier?.modelCalls === 0 ? { ...earlier, model: body.model } : earlier });
}

/** Refuses a request before the model is paid for code that could not run. Work that has begun may always go on. */
async function checkQuotas(
  { accounts, registry }: TurnServices,
  { tenant, signal }: Arrival,
  container: ContainerHandle | undefined,
): Promise<void> {
  const outOfCalls = await accounts.of(tenant).spend("callsPerMinute", 0);
  if (outOfCalls) throw outOfCalls;
  if (!container?.hasSandbox) await registry.makeRoomFor(tenant, signal);
}

/**
 * A run would otherwise go on under one user's name with another's headers. A stated user need not be named again. A
 * verified one must be: nobody else gets this far, since the container and the idempotency key are that user's own.
 */
function checkUser({ dependsOnUser }: TurnServices, { user, userSource }: Arrival, { progress, pause }: TurnRow): void {
  const owner = (progress as Progress | undefined)?.user ?? (pause as Pause | undefined)?.user;
  if (user === undefined || owner === undefined || user === owner) return;
  // The first release did not read this field, so a client may put something new in it for each request.
  if (userSource === "metadata.user_id" && !dependsOnUser()) return;
  throw invalidRequest("This request continues or repeats one that named another user. Send it as that user.");
}

/** Only what we left open may run: not a call whose result the client has removed, nor one that it made up. */
function checkPause({ openCalls, offer }: CodeRequest, pause: Pause | undefined): void {
  const waiting = new Set(pause?.openCalls.map(({ id }) => id));
  const unknownCall = openCalls.find(({ id }) => !waiting.delete(id));
  if (unknownCall) {
    const causes = "Its result block was removed, the pending tool_use blocks were changed, or the pause has expired.";
    throw invalidRequest(
      `\`server_tool_use\` block \`${unknownCall.id}\` has no result, and is not waiting in this container. ${causes}`,
    );
  }
  for (const id of waiting)
    throw invalidRequest(`\`server_tool_use\` block \`${id}\` is waiting to run, but is not open in the history.`);
  if (
    openCalls.length > 0 &&
    (openCalls.some(({ name }) => !offer.serverTools.has(name)) || (pause?.codeToolDeclared && !offer.declared))
  ) {
    throw invalidRequest(
      pause?.codeToolDeclared
        ? "tools: the code execution tool must stay in the request while its code is waiting."
        : "model: code is waiting for these results, so they must go to a model with `code: true`.",
    );
  }
}
