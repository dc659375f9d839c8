import { z } from "zod";
import { penSchema } from "../config.ts";
import { keepAlive } from "../core/clock.ts";
import { parseOrThrow } from "../core/errors.ts";
import type { Logger } from "../core/logger.ts";
import { type McpTools, openMcpTools } from "../tools/mcp/tools.ts";
import { resolveServer } from "./resolve.ts";
import { parseServers, readServers, type ServerEntries } from "./settings.ts";

/** Long enough for `npx` or `uvx` to fetch a server first. */
const START_TIMEOUT_MS = 60_000;

export interface McpOptions {
  /** A pino logger. It is warned of each schema that cannot be used. */
  logger?: Logger | undefined;
  /** How long a server may take to start, and again to list its tools. Default: 60 s. */
  startTimeoutMs?: number | undefined;
}

const mcpOptions = z.strictObject({
  logger: penSchema.shape.logger,
  startTimeoutMs: z.int().positive().default(START_TIMEOUT_MS),
});

/** The tools of MCP servers, for `createPen({ tools })`. `config` is the usual JSON, or the path of a file with it. */
export async function connectMcp(
  config: string | { mcpServers: Record<string, object> },
  options: McpOptions = {},
): Promise<McpTools> {
  return connectEntries(typeof config === "string" ? await readServers(config) : parseServers(config, "."), options);
}

/** @internal */
export async function connectEntries(
  entries: ServerEntries,
  options: McpOptions,
  waitsForLate = false,
): Promise<McpTools> {
  const servers = Object.entries(entries).flatMap(([name, entry]) =>
    entry ? [resolveServer(name, entry, process.env)] : [],
  );
  return keepAlive(openMcpTools(servers, parseOrThrow(mcpOptions, options, "invalid_option"), waitsForLate));
}
