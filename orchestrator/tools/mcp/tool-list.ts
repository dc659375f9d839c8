import { isDeepStrictEqual } from "node:util";
import { paced } from "../../core/pace.ts";
import type { Tool } from "../define.ts";
import { nameTools, type Origin } from "../names.ts";
import type { Connection } from "./connection.ts";

export type OnToolsChange = (tools: Tool[]) => unknown;

/** The tools of all servers together, as each last listed them. */
export class ToolList<Entry extends Origin & { listed: object }> {
  tools: Tool[] = [];
  readonly #toolOf: (entry: Entry & { name: string }) => Tool;
  readonly #listeners: OnToolsChange[] = [];
  readonly #made = new WeakMap<object, Tool>();
  #byServer: ReadonlyMap<Connection, Entry[]> = new Map();
  #hasChanged = false;
  #lastChange: Promise<unknown> = Promise.resolve();

  constructor(toolOf: (entry: Entry & { name: string }) => Tool) {
    this.#toolOf = toolOf;
  }

  async start(byServer: ReadonlyMap<Connection, Entry[]>): Promise<void> {
    this.tools = await this.#toolsOf(byServer);
    this.#byServer = byServer;
  }

  /** Resolves to whether anything differs. If a listener rejects, so does this, and the list stays as it was. */
  update(connection: Connection, entries: Entry[]): Promise<boolean> {
    return this.#inTurn(async () => {
      const listedIn = (some: Entry[] = []): object[] => some.map(({ listed }) => listed);
      if (isDeepStrictEqual(listedIn(entries), listedIn(this.#byServer.get(connection)))) return false;
      const byServer = new Map(this.#byServer).set(connection, entries);
      const tools = await this.#toolsOf(byServer);
      for (const listener of this.#listeners) await listener(tools);
      this.tools = tools;
      this.#byServer = byServer;
      this.#hasChanged = true;
      return true;
    });
  }

  /** A listener that comes late is told of what it has missed. */
  listen(listener: OnToolsChange): Promise<void> {
    return this.#inTurn(async () => {
      this.#listeners.push(listener);
      if (this.#hasChanged) await listener(this.tools);
    });
  }

  #inTurn<T>(work: () => Promise<T>): Promise<T> {
    const done = this.#lastChange.then(work);
    this.#lastChange = done.catch(() => {});
    return done;
  }

  /** A tool that has not changed is not made again, so its warnings are not repeated. */
  async #toolsOf(byServer: ReadonlyMap<Connection, Entry[]>): Promise<Tool[]> {
    const tools: Tool[] = [];
    for (const entry of nameTools([...byServer.values()].flat())) {
      const known = this.#made.get(entry.listed);
      const tool = known?.name === entry.name ? known : await paced(() => this.#toolOf(entry));
      this.#made.set(entry.listed, tool);
      tools.push(tool);
    }
    return tools;
  }
}
