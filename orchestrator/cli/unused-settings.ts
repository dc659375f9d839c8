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

/** Who reads each setting. The type makes a new key of the config file need a row. */
const READERS: Record<keyof Config, Use[]> & Record<`${"limits" | "sandbox"}.${string}`, Use[]> = {
  version: ALL,
  port: GATEWAY,
  host: GATEWAY,
  tls: GATEWAY,
  keys: GATEWAY,
  quotas: GATEWAY,
  audit: GATEWAY,
  traces: GATEWAY,
  dataDir: GATEWAY,
  storage: GATEWAY,
  cassette: GATEWAY,
  upstream: WITH_MODEL,
  script: WITH_MODEL,
  upstreams: WITH_MODEL,
  models: WITH_API,
  serverTools: WITH_API,
  style: [...GATEWAY, "run", "ask", "mcp"],
  code: GATEWAY,
  tools: [...WITH_OWN_TOOLS, "serve --replay --check-tools"],
  mcpServers: [...WITH_OWN_TOOLS, "serve --replay --check-tools"],
  policy: [...WITH_OWN_TOOLS, ...REPLAY],
  hooks: [...WITH_OWN_TOOLS, ...REPLAY],
  logLevel: ALL,
  sandbox: ALL,
  "sandbox.warm": GATEWAY,
  limits: ALL,
  "limits.idleMs": ALL.filter((use) => use !== "mcp"),
  "limits.approvalPauseMs": WITH_API,
  "limits.fileLifetimeMs": WITH_API,
  "limits.storageMb": GATEWAY,
  "limits.leaseMs": GATEWAY,
};

/** Throws where going on would call the user's tools without the record that the config asks for. */
export function warnOfUnused(config: Config, use: Use, warn = warnOnStderr): void {
  const defaults = configSchema(".").parse({});
  const isSet = (path: string): boolean => !isDeepStrictEqual(valueAt(config, path), valueAt(defaults, path));
  const unused = Object.entries(READERS).flatMap(([path, uses]) => (!uses.includes(use) && isSet(path) ? path : []));
  if (unused.includes("audit") && WITH_OWN_TOOLS.includes(use)) {
    const cure = "Use `callpen serve`, or a config without audit.";
    throw new CallpenError("invalid_option", `audit: \`callpen ${use}\` keeps no audit log of its calls. ${cure}`);
  }
  if (unused.length > 0) warn(`\`callpen ${use}\` does not use these settings: ${unused.join(", ")}.`);
}

function warnOnStderr(message: string): void {
  console.error(`callpen: warning: ${message}`);
}

function valueAt(config: Config, path: string): unknown {
  return path.split(".").reduce<unknown>((value, key) => (value as Record<string, unknown>)[key], config) ?? undefined;
}
