// A server may keep state in a session, and may trust it for whoever opened it. So users' headers never share one.
import { hash } from "node:crypto";
import { after, type Timer } from "../../core/clock.ts";
import { type HeaderValues, NO_HEADERS } from "../../core/forward-headers.ts";
import type { ToolContext } from "../define.ts";

/** A session holds its user's token in memory, and a stream open. */
const IDLE_MS = 300_000;
const MAX_IDLE = 100;

interface UserConnection<Connection> {
  connection: Connection;
  calls: number;
}

/** The connections to a server that has `forwardHeaders`: one for each tenant, user and set of headers. */
export class UserConnections<Connection extends { close(): Promise<void> }> {
  readonly #connect: (forwarded: HeaderValues) => Connection;
  readonly #byKey = new Map<string, UserConnection<Connection>>();
  /** By the same keys, the longest idle first. */
  readonly #idle = new Map<string, Timer>();
  readonly #closing = new Set<Promise<void>>();

  constructor(connect: (forwarded: HeaderValues) => Connection) {
    this.#connect = connect;
  }

  async use<T>(context: ToolContext, work: (connection: Connection) => Promise<T>): Promise<T> {
    const { tenant, user, headers = NO_HEADERS } = context;
    const key = hash("sha256", JSON.stringify([tenant, user, headers]));
    const own = this.#byKey.get(key) ?? { connection: this.#connect(headers), calls: 0 };
    this.#byKey.set(key, own);
    this.#stopIdling(key);
    own.calls++;
    try {
      return await work(own.connection);
    } finally {
      if (--own.calls === 0 && this.#byKey.has(key)) this.#startIdling(key);
    }
  }

  async close(): Promise<void> {
    for (const key of this.#byKey.keys()) this.#end(key);
    await Promise.all(this.#closing);
  }

  #startIdling(key: string): void {
    this.#idle.set(
      key,
      after(IDLE_MS, () => this.#end(key)),
    );
    if (this.#idle.size > MAX_IDLE) this.#end(this.#idle.keys().next().value as string);
  }

  #stopIdling(key: string): void {
    this.#idle.get(key)?.cancel();
    this.#idle.delete(key);
  }

  #end(key: string): void {
    const { connection } = this.#byKey.get(key) as UserConnection<Connection>;
    this.#byKey.delete(key);
    this.#stopIdling(key);
    const closed = connection.close().finally(() => this.#closing.delete(closed));
    this.#closing.add(closed);
  }
}
