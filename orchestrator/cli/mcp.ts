import { CallpenError } from "../core/errors.ts";
import { DEFAULT_TENANT } from "../core/quotas.ts";
import { Policy } from "../gate/policy.ts";
import { STARTED_AS } from "../mcp/resolve.ts";
import { serveCode } from "../mcp/stdio-server.ts";
import { withPen } from "./one-shot.ts";
import { configFrom, type PenFlags } from "./settings.ts";
import { takeStdout } from "./stdout.ts";
import { warnOfUnused } from "./unused-settings.ts";

export async function mcp(flags: PenFlags & { out?: string }): Promise<number> {
  const output = takeStdout();
  const config = await configFrom(flags);
  warnOfUnused(config, "mcp");
  const ownName = process.env[STARTED_AS];
  if (ownName && Object.hasOwn(config.mcpServers, ownName) && config.mcpServers[ownName]) {
    const cure = "Keep the servers that it wraps in a file of their own.";
    throw new CallpenError("invalid_option", `MCP server "${ownName}" is callpen, and would start itself. ${cure}`);
  }
  // The container lasts as long as the connection, however long a person takes over the next message.
  const limits = { ...config.limits, idleMs: config.limits.lifetimeMs };
  return withPen({ ...config, limits }, {}, async (pen, signal, tools) => {
    const policy = new Policy(config.policy);
    const { isDenied } = policy.of({ tenant: DEFAULT_TENANT });
    await serveCode({
      pen,
      tools,
      isDenied,
      style: config.style,
      outDir: flags.out,
      input: process.stdin,
      output,
      signal,
    });
    return 0;
  });
}
