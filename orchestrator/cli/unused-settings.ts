// One config file may serve several commands, so a command names the settings that it has no use for.
import { isDeepStrictEqual } from "node:util";
import { CallpenError } from "../core/errors.ts";
import { type Config, configSchema } from "./config-file.ts";

/** A command, with the flag that changes which settings it reads. */
export type Use =
  "run" | "ask" | "mcp" | "eval" | "eval --tasks" | "serve" | "serve --replay" | "serve --replay --check-tools";

const REPLAY: Use[] = ["serve --replay", "serve --replay --check-tools"];
const GATEWAY: Use[] = ["serve", ...REPLAY];
const WITH_MODEL: Use[] = ["ask", "eval", "eval --tasks", "serve"];
const WITH_OWN_TOOLS: Use[] = ["run", "ask", "mcp", "eval --tasks", "serve"];
const WITH_API: Use[] = [...WITH_MODEL, ...REPLAY];
const ALL: Use[] = [...WITH_API, "run", "mcp"];
const WITH_AUDIT: Use[] = [...GATEWAY, "run", "ask", "mcp"];

/** Who reads each setting. The type makes a new key of the config file need a row. */
const READERS: Record<keyof Config, Use[]> &
  Record<`${"limits" | "sandbox" | "models" | "toolSearch"}.${string}`, Use[]> = {
  version: ALL,
  port: GATEWAY,
  host: GATEWAY,
  publicUrl: GATEWAY,
  fileLinks: GATEWAY,
  tls: GATEWAY,
  keys: GATEWAY,
  oidc: GATEWAY,
  quotas: GATEWAY,
  webhook: GATEWAY,
  audit: WITH_AUDIT,
  history: GATEWAY,
  traces: GATEWAY,
  dataDir: GATEWAY,
  storage: GATEWAY,
  cassette: GATEWAY,
  upstream: WITH_MODEL,
  script: WITH_MODEL,
  upstreams: WITH_MODEL,
  models: WITH_API,
  "models.*.style": [...GATEWAY, "ask"],
  "models.*.code": [...GATEWAY, "ask"],
  "models.*.maxTokens": WITH_MODEL,
  "models.*.extraBody": WITH_MODEL,
  serverTools: WITH_API,
  skills: WITH_API,
  style: [...GATEWAY, "run", "ask", "mcp"],
  code: GATEWAY,
  tools: [...WITH_OWN_TOOLS, "serve --replay --check-tools"],
  mcpServers: [...WITH_OWN_TOOLS, "serve --replay --check-tools"],
  toolSearch: [...WITH_OWN_TOOLS, ...REPLAY],
  "toolSearch.passThrough": GATEWAY,
  openapi: [...WITH_OWN_TOOLS, "serve --replay --check-tools"],
  policy: [...WITH_OWN_TOOLS, ...REPLAY],
  hooks: [...WITH_OWN_TOOLS, ...REPLAY],
  logLevel: ALL,
  sandbox: ALL,
  "sandbox.warm": GATEWAY,
  "sandbox.maxWarm": GATEWAY,
  limits: ALL,
  "limits.idleMs": ALL.filter((use) => use !== "mcp"),
  "limits.approvalPauseMs": WITH_API,
  "limits.fileLifetimeMs": WITH_API,
  "limits.fileLinkMs": GATEWAY,
  "limits.conversationMs": GATEWAY,
  "limits.storageMb": GATEWAY,
  "limits.leaseMs": GATEWAY,
};

/** Throws where going on would call the user's tools without the record that the config asks for. */
export function warnOfUnused(config: Config, use: Use, warn = warnOnStderr): void {
  const defaults = configSchema(".").parse({});
  const isSet = (path: string): boolean => !isDeepStrictEqual(valuesAt(config, path), valuesAt(defaults, path));
  const readers: Record<string, Use[]> = { ...READERS, ...readersGiven(config) };
  const unread = Object.entries(readers).flatMap(([path, uses]) => (!uses.includes(use) && isSet(path) ? path : []));
  const unused = unread.filter((path) => !unread.some((section) => path.startsWith(`${section}.`)));
  if (unused.includes("audit") && WITH_OWN_TOOLS.includes(use)) {
    const cure = "Use a config without audit.";
    throw new CallpenError("invalid_option", `audit: \`callpen ${use}\` keeps no audit log of its calls. ${cure}`);
  }
  if (unused.length > 0) warn(`\`callpen ${use}\` does not use these settings: ${unused.join(", ")}.`);
}

function warnOnStderr(message: string): void {
  console.error(`callpen: warning: ${message}`);
}

/** The rows that depend on another setting. */
function readersGiven({ audit, storage, sandbox }: Config): Record<string, Use[]> {
  const isInMemory = storage === "memory";
  return {
    ...(audit && { dataDir: WITH_AUDIT, storage: WITH_AUDIT }),
    ...(isInMemory
      ? { dataDir: [], "limits.storageMb": [] }
      : { "limits.memoryStorageMb": ALL.filter((use) => !GATEWAY.includes(use)) }),
    ...(!["auto", "bubblewrap"].includes(sandbox.backend) && { "sandbox.template": [] }),
    ...(!["auto", "docker"].includes(sandbox.backend) && { "sandbox.allowUnenforcedLimits": [] }),
  };
}

/** A `*` in the path stands for every key. */
function valuesAt(config: Config, path: string): unknown[] {
  const inside = (values: unknown[], key: string): unknown[] =>
    values.flatMap((value) =>
      key === "*" ? Object.values(value as object) : ((value as Record<string, unknown>)[key] ?? []),
    );
  return path.split(".").reduce(inside, [config]);
}
