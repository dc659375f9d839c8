// The tools of MCP servers as ordinary host tools.
import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { messageOf } from "../../core/errors.ts";
import { isObject } from "../../core/json.ts";
import type { Logger } from "../../core/logger.ts";
import { retry } from "../../core/retry.ts";
import { defineTool, type Tool } from "../define.ts";
import { Connection, type ConnectionOptions, DidNotStart } from "./connection.ts";
import type { McpServer } from "./server.ts";
import { type OnToolsChange, ToolList } from "./tool-list.ts";

export interface McpTools {
  /** As the servers last listed them. */
  readonly tools: Tool[];
  /** Calls `listener` with all the tools whenever a server's list has changed. If it rejects, the change is dropped. */
  onChange(listener: OnToolsChange): void;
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

type Found = Awaited<ReturnType<typeof toolsOf>>[number];

const RETRY_WAITS = { minTimeout: 500, maxTimeout: 30_000 };
/** A server that announces one change after another is read no more often. */
const REREAD_GAP_MS = 500;

/** If one server does not start, none is left running, unless `waitsForLate` leaves it out until it does. */
export async function openMcpTools(
  servers: readonly McpServer[],
  options: ConnectionOptions,
  waitsForLate = false,
): Promise<McpTools> {
  const { logger } = options;
  const connections = servers.map((server) => new Connection(server, options));
  const close = async (): Promise<void> => void (await Promise.all(connections.map((each) => each.close())));
  const list = new ToolList<Found>((each) => hostToolOf(each, logger));
  const late = new Set<Connection>();
  try {
    const found = await Promise.all(
      connections.map((connection) =>
        toolsOf(connection, logger).catch((error: unknown) => {
          if (!(waitsForLate && error instanceof DidNotStart)) throw error;
          logger.warn({ server: connection.server.name }, `${error.message}\nIts tools are left out until it starts.`);
          late.add(connection);
          return [];
        }),
      ),
    );
    await list.start(new Map(connections.map((connection, at) => [connection, found[at] ?? []])));
  } catch (error) {
    await close();
    throw error;
  }
  for (const connection of connections) void follow(connection, late.has(connection), list, logger);
  const logFailure = (error: unknown): void => logger.error({}, `The new MCP tools are left out: ${messageOf(error)}`);
  return {
    get tools() {
      return list.tools;
    },
    onChange: (listener) => void list.listen(listener).catch(logFailure),
    close,
  };
}

/** Reads the server's list again whenever it may have changed. Ends when the connection is closed. */
async function follow(connection: Connection, isLate: boolean, list: ToolList<Found>, logger: Logger): Promise<void> {
  const { name: server } = connection.server;
  async function take(reading: Promise<Found[]>, event: string): Promise<void> {
    try {
      if (!(await list.update(connection, await reading))) return;
      logger.info({ server }, `MCP server "${server}" ${event}, and its tools are now offered.`);
    } catch (error) {
      if (connection.isClosed) return;
      logger.error({ server }, `MCP server "${server}" ${event}, but its new tools are left out: ${messageOf(error)}`);
    }
  }
  const read = (retries: number): Promise<Found[]> =>
    retry(() => toolsOf(connection, logger), {
      ...RETRY_WAITS,
      retries,
      shouldRetry: ({ error }) => error instanceof DidNotStart,
    });

  if (isLate) await take(read(Number.POSITIVE_INFINITY), "has started");
  while (await connection.nextListChange()) {
    await take(read(2), "has a new list");
    await sleep(REREAD_GAP_MS, undefined, { ref: false });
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
    ...(connection.server.deferLoading && { deferLoading: true, area: connection.server.name }),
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
