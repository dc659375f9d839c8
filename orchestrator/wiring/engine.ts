// The parts that every way in shares: the sandboxes, the host tools, and the controls at the gate.
import { randomUUID } from "node:crypto";
import type { PenSettings } from "../config.ts";
import type { Limits } from "../core/limits.ts";
import { type Accounts, DEFAULT_TENANT } from "../core/quotas.ts";
import type { Approver, Controls } from "../gate/overseer.ts";
import { checkNames, Policy } from "../gate/policy.ts";
import { allOf, type Observer } from "../observe/events.ts";
import type { BackendName } from "../sandbox/backend.ts";
import { openBackend } from "../sandbox/choose.ts";
import { Pool } from "../sandbox/pool.ts";
import type { Blobs } from "../store/blobs.ts";
import { Catalogue } from "../tools/catalogue.ts";
import { type CatalogueTool, hostTool, type Tool, type ToolTraits } from "../tools/define.ts";

export interface SandboxInfo {
  readonly backend: BackendName;
  /** The backend and what enforces its limits, for people to read. */
  readonly description: string;
  readonly limits: Readonly<Limits>;
  /** Limits that do not hold in full on this machine, and rules that may guard nothing. */
  readonly warnings: readonly string[];
}

/** @internal */
export interface EngineOptions {
  accounts: Accounts;
  blobs: Blobs;
  approver?: Approver | undefined;
  observer?: Observer | undefined;
  /** Labels the sandboxes of every process on one store. */
  deployment?: string | undefined;
  replicaId?: string | undefined;
  /** Where sandboxes that outlive this process are listed. Absent if none may. */
  sandboxFolder?: string | undefined;
}

/** @internal */
export interface Engine extends Pick<EngineOptions, "accounts" | "blobs"> {
  settings: PenSettings;
  pool: Pool;
  controls: Controls;
  hostTools: readonly CatalogueTool[];
  /** For later requests of the API. Throws, and adds none, if they clash with the other tools or with the policy. */
  addTools(tools: readonly Tool[]): void;
  /** The host tools, as the default tenant's code sees them. */
  catalogue: Catalogue;
  sandbox: SandboxInfo;
}

/** @internal Fails if no sandbox can be started. */
export async function openEngine(settings: PenSettings, options: EngineOptions): Promise<Engine> {
  const { limits, logger, sandbox, hooks, tracer, style } = settings;
  const { accounts, blobs, approver, deployment = randomUUID(), replicaId, sandboxFolder: folder } = options;
  const traces = tracer && (await import("../observe/traces.ts")).tracesTo(tracer);
  const policy = new Policy(settings.policy);
  const controls = { policy, hooks, approver, observer: allOf([options.observer, traces]) };
  const hostTools = settings.tools.map(hostTool);
  const isDenied = (tool: ToolTraits): boolean => policy.ruleFor(DEFAULT_TENANT, tool).action === "deny";
  const catalogue = new Catalogue(hostTools, { isDenied, style });
  const policyWarnings = checkNames(settings.policy, catalogue.stubs);
  function addTools(tools: readonly Tool[]): void {
    const added = tools.map(hostTool);
    const { stubs } = new Catalogue([...hostTools, ...added]);
    for (const warning of checkNames(settings.policy, stubs)) logger.warn({}, warning);
    hostTools.push(...added);
  }

  const backend = await openBackend({ ...sandbox, limits, deployment, folder });
  const pool = new Pool({ backend, limits, logger, warm: sandbox.warm, preload: sandbox.preload, replicaId });
  await pool.warmUp().catch(async (error: unknown) => {
    await pool.close();
    throw error;
  });
  const { name, description } = backend;
  const warnings = [...backend.warnings, ...policyWarnings];
  logger.info({ backend: name, deployment, limits }, `sandboxes: ${description}`);
  for (const warning of warnings) logger.warn({}, warning);
  const info = { backend: name, description, warnings, limits: { ...limits } };
  return { settings, pool, controls, hostTools, addTools, catalogue, accounts, blobs, sandbox: info };
}
