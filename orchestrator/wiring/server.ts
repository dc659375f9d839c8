// What `serve` runs: an engine and its API on a lasting store, with keys, approvals, the audit log and the inspector.
import { randomUUID } from "node:crypto";
import type { PenSettings } from "../config.ts";
import { keepAlive } from "../core/clock.ts";
import { CallpenError } from "../core/errors.ts";
import type { Logger } from "../core/logger.ts";
import type { Quotas } from "../core/quotas.ts";
import { startHeartbeat, startSweeps, stopStrays } from "../durable/sweeps.ts";
import type { PolicyRules } from "../gate/policy.ts";
import type { Access } from "../gateway/access.ts";
import { adminRoutes } from "../gateway/admin.ts";
import type { Handler } from "../gateway/app.ts";
import type { LinkConfig } from "../gateway/links/settings.ts";
import { notifyBy, type Webhook } from "../gateway/webhook.ts";
import { auditTo } from "../observe/audit.ts";
import { allOf } from "../observe/events.ts";
import { RunHistory } from "../observe/history/run-history.ts";
import { Metrics } from "../observe/metrics.ts";
import { Usage } from "../observe/usage.ts";
import type { BackendName } from "../sandbox/backend.ts";
import type { Store } from "../store/store.ts";
import { type Api, type Models, openApi } from "./api.ts";
import { type Engine, type EngineOptions, openEngine, type SandboxInfo } from "./engine.ts";

export interface ServerOptions extends Pick<EngineOptions, "accounts" | "blobs" | "sandboxFolder"> {
  /** It is closed with the server. */
  store: Store;
  access: Access;
  /** Without it there is no audit log, since in memory one would only grow, and nobody could read it. */
  onDisk: boolean;
  /** Whether the data folder has just turned out to be a copy. */
  isCopy?: boolean | undefined;
  links?: LinkConfig | undefined;
  webhook?: Webhook | undefined;
  audit?: { content: boolean } | undefined;
  history?: { content: boolean } | undefined;
}

export interface Server extends Pick<Engine, "setTools">, Pick<Api, "drain"> {
  handle: Handler;
  sandbox: SandboxInfo;
  /** Whether code is running, or a request is underway. */
  isBusy(): boolean;
  /** Also for the runs that are going. Rejects, and changes nothing, if the policy clashes with the tools. */
  reconfigure(settings: { policy: PolicyRules; quotas: Quotas; models: Models | undefined }): Promise<void>;
  /** Adds to the audit log, if there is one. Never rejects. */
  record(event: string, fields: object): Promise<void>;
  /** Stops every sandbox. */
  close(): Promise<void>;
  /** In place of `close`: leaves the containers' sandboxes to the next process, if one can find them. */
  handOver(): Promise<void>;
}

export async function openServer(settings: PenSettings, options: ServerOptions): Promise<Server> {
  const { limits, logger } = settings;
  const { store, access, onDisk, sandboxFolder, audit = { content: false } } = options;
  if (options.isCopy) logger.warn({}, "the data folder is a copy, so the original's sandboxes are left alone");
  const { approvals } = store;
  const { accounts } = options;
  const history = new RunHistory({ store, accounts, logger, content: options.history?.content === true });
  const usage = new Usage(store.usage, accounts, logger);
  const metrics = new Metrics(() => ({ ...engine.pool.counts, pendingApprovals: approvals.waitingCount }));
  const notify = options.webhook && (await notifyBy(options.webhook, logger));
  const stopHeartbeat = await startHeartbeat(store, limits, logger);
  const engine: Engine = await openEngineAsBefore(settings, store, {
    ...options,
    deployment: await store.settingOr("deployment", randomUUID()),
    replicaId: store.replicas.id,
    approver: (call, wait) => approvals.ask(call, wait, notify),
    observer: allOf([onDisk ? auditTo(store.audit, audit, logger) : undefined, history, usage, metrics]),
  });
  const { pool } = engine;
  const routes = adminRoutes({ access, history, usage, store, metrics });
  const checkTokens = (tenant: string): Promise<void> => usage.checkQuota(tenant);
  const api = await openApi(engine, store, { access, routes, checkTokens, links: options.links ?? {} });
  history.startSweeps();
  const stopSweeps = startSweeps({ store, pool, registry: api.registry, limits, logger });

  async function shutDown(handOver: boolean): Promise<void> {
    pool.stopStarting();
    engine.hostTools.close();
    try {
      await Promise.all([api.close(handOver), stopSweeps()]);
      // Stops the sandboxes of containers that this process had not yet taken over.
      if (!handOver && !store.isShared) await stopStrays({ store, pool }, { evenIfReferenced: true }).catch(() => {});
      await Promise.all([history.close(), usage.close()]);
      await stopHeartbeat();
      await logAuditHead(store, logger).finally(() => store.close());
    } finally {
      await pool.close();
    }
  }
  let closing: Promise<void> | undefined;
  const shutDownOnce = (handOver: boolean): Promise<void> => {
    closing ??= keepAlive(shutDown(handOver));
    return closing;
  };
  return {
    handle: api.handle,
    sandbox: engine.sandbox,
    setTools: engine.setTools,
    drain: api.drain,
    async reconfigure({ policy, quotas, models }) {
      for (const warning of await engine.hostTools.replacePolicy(policy)) logger.warn({}, warning);
      engine.accounts.replace(quotas);
      if (models) api.setModels(models);
    },
    async record(event, fields) {
      if (!onDisk) return;
      store.audit.add(event, fields);
      await store.audit.flush().catch((err: unknown) => logger.error({ err }, "could not write the audit log"));
    },
    isBusy: () => api.registry.isBusy,
    close: () => shutDownOnce(false),
    handOver: () => shutDownOnce(sandboxFolder !== undefined),
  };
}

/** `auto` keeps the last start's backend, so that a Docker engine that is down cannot change the isolation. */
async function openEngineAsBefore(settings: PenSettings, store: Store, options: EngineOptions): Promise<Engine> {
  const isAuto = settings.sandbox.backend === "auto";
  const before = isAuto ? ((await store.setting("backend")) as BackendName | undefined) : undefined;
  const sandbox = { ...settings.sandbox, backend: before ?? settings.sandbox.backend };
  const engine = await openEngine({ ...settings, sandbox }, options).catch((cause: unknown) => {
    if (!(before && cause instanceof CallpenError && cause.code === "sandbox_unavailable")) throw cause;
    const why = `This data folder was last served with ${before}. To change that, name a backend with --sandbox.`;
    throw new CallpenError(cause.code, `${cause.message}\n${why}`, { cause });
  });
  await store.saveSetting("backend", engine.sandbox.backend).catch(async (error: unknown) => {
    engine.hostTools.close();
    await engine.pool.close();
    throw error;
  });
  return engine;
}

/** Logs the audit log's last hash. A copy outside the database is what shows that the log was cut or rewritten. */
async function logAuditHead({ audit }: Store, logger: Logger): Promise<void> {
  await audit.flush();
  const { seq, hash } = await audit.head();
  if (seq > 0) logger.info({ head: `${seq}:${hash}` }, "the audit log's head");
}
