import { silentLogger } from "../core/logger.ts";
import { connectEntries } from "../mcp/connect.ts";
import type { McpTools } from "../tools/mcp/tools.ts";
import { connectOpenApi } from "../tools/openapi/connect.ts";
import type { Config } from "./config-file.ts";
import { loadTools } from "./files.ts";
import { loggerOf } from "./settings.ts";

/** The tools of the module, then those of the OpenAPI sources and the MCP servers. */
export async function openHostTools(config: Config, waitsForLate = false): Promise<McpTools> {
  const own = await loadTools(config.tools);
  const warn = (_fields: object, message: string): void => console.error(`callpen: warning: ${message}`);
  const logger = config.logLevel ? loggerOf(config) : { ...silentLogger, warn };
  // First, since they leave nothing to close if a later source fails.
  const apis = await Promise.all(Object.values(config.openapi).map((source) => connectOpenApi(source, { logger })));
  const mcp = await connectEntries(config.mcpServers, { logger }, waitsForLate);
  const fixed = [...own, ...apis.flatMap(({ tools }) => tools)];
  return {
    tools: [...fixed, ...mcp.tools],
    onChange: (listener) => mcp.onChange((tools) => listener([...fixed, ...tools])),
    close: async () => void (await Promise.all([...apis, mcp].map((source) => source.close()))),
  };
}
