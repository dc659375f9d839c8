// The tools of MCP servers as ordinary host tools.
import { z } from "zod";
import { messageOf } from "../../core/errors.ts";
import { isObject } from "../../core/json.ts";
import type { Logger } from "../../core/logger.ts";
import { retry } from "../../core/retry.ts";
import { defineTool, type Tool } from "../define.ts";
import { nameTools } from "../names.ts";
import { Connection, type ConnectionOptions, DidNotStart } from "./connection.ts";
import type { McpServer } from "./server.ts";

export interface McpTools {
  readonly tools: Tool[];
  /** Ends every session and stops the stdio servers, which keep Node alive until then. */
  close(): Promise<void>;
}

const listedTool = z.object({
  name: z.string().min(1),
  description: z.string().catch(""),
  inputSchema: z.unknown().optional(),
  outputSchema: z.unknown().optional(),
  annotations: z.object({ readOnlyHint: z.boolean() }).optional().catch(undefined),
});

type Listed = z.output<typeof listedTool>;

/** Takes the tools of a server that was down at the start, once it is up. */
export type OnLateTools = (tools: Tool[]) => Promise<void>;

const RETRY_WAITS = { minTimeout: 500, maxTimeout: 30_000 };

/** If one server does not start, none is left running, unless there is an `onLate` to wait for it. */
export async function openMcpTools(
  servers: readonly McpServer[],
  options: ConnectionOptions,
  onLate?: OnLateTools,
): Promise<McpTools> {
  const { logger } = options;
  const connections = servers.map((server) => new Connection(server, options));
  const close = async (): Promise<void> => void (await Promise.all(connections.map((each) => each.close())));
  try {
    const found = await Promise.all(
      connections.map((connection) =>
        toolsOf(connection, logger).catch((error: unknown) => {
          if (!(onLate && error instanceof DidNotStart)) throw error;
          logger.warn({ server: connection.server.name }, `${error.message}\nIts tools are left out until it starts.`);
          void keepTrying(connection, logger, onLate);
          return [];
        }),
      ),
    );
    const tools = nameTools(found.flat()).map((each) => hostToolOf(each, logger));
    return { tools, close };
  } catch (error) {
    await close();
    throw error;
  }
}

/** Ends when the server starts or the connection is closed. */
async function keepTrying(connection: Connection, logger: Logger, onLate: OnLateTools): Promise<void> {
  const { name: server } = connection.server;
  const found = await retry(() => toolsOf(connection, logger), {
    ...RETRY_WAITS,
    shouldRetry: ({ error }) => error instanceof DidNotStart,
  }).catch(() => undefined);
  if (!found) return;
  try {
    await onLate(nameTools(found).map((each) => hostToolOf(each, logger)));
    logger.info({ server }, `MCP server "${server}" has started, and its tools are now offered.`);
  } catch (error) {
    logger.error({ server }, `MCP server "${server}" has started, but its tools are left out: ${messageOf(error)}`);
  }
}

async function toolsOf(connection: Connection, logger: Logger) {
  const { name: server, offers } = connection.server;
  const byName = new Map<string, Listed>();
  for (const entry of await connection.start()) {
    const listed = listedTool.safeParse(entry).data;
    if (!listed) logger.warn({ server }, `MCP server "${server}" lists a tool with no name, which is left out.`);
    else if (offers(listed.name)) byName.set(listed.name, listed);
  }
  return [...byName.values()].map((listed) => ({ server, tool: listed.name, listed, connection }));
}

function hostToolOf(found: { name: string; listed: Listed; connection: Connection }, logger: Logger): Tool {
  const { name, listed, connection } = found;
  const bare: Tool = {
    name,
    description: listed.description,
    ...(connection.server.deferLoading && { deferLoading: true }),
    ...(listed.annotations?.readOnlyHint && { readOnly: true }),
    forwardHeaders: connection.server.forwardHeaders,
    run: (input, context) => connection.call(listed, input, context),
  };
  const usable = (key: "input" | "output", schema: unknown): Partial<Tool> => {
    if (schema == null) return {};
    try {
      defineTool({ ...bare, [key]: schema });
      return { [key]: schema };
    } catch (error) {
      logger.warn({ tool: name }, `${messageOf(error)}. The tool is offered without that schema.`);
      // The server checks the input itself, and the model can still read what we cannot compile.
      const shown = key === "input" && isObject(schema);
      return shown ? { description: `${bare.description}\nInput: ${JSON.stringify(schema)}` } : {};
    }
  };
  return { ...bare, ...usable("input", listed.inputSchema), ...usable("output", listed.outputSchema) };
}
