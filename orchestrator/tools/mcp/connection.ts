import { abortable, deferred, onAbort } from "../../core/async.ts";
import { after } from "../../core/clock.ts";
import { CallpenError, messageOf } from "../../core/errors.ts";
import { type HeaderValues, headersOfCall, withForwarded } from "../../core/forward-headers.ts";
import { seconds } from "../../core/limits.ts";
import type { Logger } from "../../core/logger.ts";
import type { Secrets } from "../../core/secrets.ts";
import type { ToolContext } from "../define.ts";
import { type CallResult, textOf } from "./result.ts";
import { secretsOf } from "./secrets.ts";
import type { Address, McpServer } from "./server.ts";
import { openSession, type Session, SessionExpired, SessionLost } from "./session.ts";
import { UserConnections } from "./user-connections.ts";

const SHOWN_CHARS = 1000;

export interface ConnectionOptions {
  logger: Logger;
  startTimeoutMs: number;
}

interface ListedTool {
  name: string;
  inputSchema?: unknown;
  outputSchema?: unknown;
}

/** Unlike a fault in the settings, this may pass. */
export class DidNotStart extends CallpenError {}

/** A session, with the number of calls that are waiting on it. */
interface SessionUse {
  session: Promise<Session>;
  calls: number;
}

/**
 * A server across its sessions. A lost session is replaced when the next call needs one, and no call is run twice.
 * Its errors carry no `cause`, which could hold a credential.
 */
export class Connection {
  readonly server: McpServer;
  readonly #address: Address;
  readonly #options: ConnectionOptions;
  readonly #secrets: Secrets;
  readonly #users: UserConnections<Connection>;
  readonly #closing = new AbortController();
  readonly #uses = new Set<SessionUse>();
  #current: SessionUse | undefined;
  #stderr = "";
  #listChange = deferred();
  /** A user's connection reads no list. */
  readonly #onListChange: (() => void) | undefined;

  /** With `forwarded`, it is one user's connection. */
  constructor(server: McpServer, options: ConnectionOptions, forwarded?: HeaderValues) {
    const { address, forwardHeaders } = server;
    const isForUser = forwarded && "url" in address;
    this.#address = isForUser
      ? { ...address, headers: headersOfCall(address.headers, forwardHeaders, forwarded) }
      : address;
    this.server = server;
    this.#onListChange = forwarded ? undefined : () => this.#listChange.resolve();
    this.#options = options;
    this.#users = new UserConnections((headers) => new Connection(server, options, headers));
    this.#secrets = withForwarded(secretsOf(server), forwarded);
  }

  get isClosed(): boolean {
    return this.#closing.signal.aborted;
  }

  /** Waits until the list may differ from what it was when this last returned. False once the connection is closed. */
  async nextListChange(): Promise<boolean> {
    await abortable(this.#listChange.promise, this.#closing.signal).catch(() => {});
    this.#listChange = deferred();
    return !this.isClosed;
  }

  /** Resolves to the entries of the server's list of tools, unchecked. */
  async start(): Promise<unknown[]> {
    try {
      const session = await this.#currentUse().session;
      const listed = await this.#inTime((signal) => session.listTools(signal));
      return JSON.parse(JSON.stringify(listed), (_key, value) =>
        typeof value === "string" ? this.#secrets.hideInData(value) : value,
      );
    } catch (error) {
      if (error instanceof CallpenError) throw error;
      if (error instanceof SessionLost && this.#current) this.#abandon(this.#current);
      const stderr = this.#secrets.hideInError(this.#stderr).slice(-SHOWN_CHARS).trim();
      const message = this.#describe("did not start", error) + (stderr && `\nIts standard error ends:\n${stderr}`);
      throw new DidNotStart("invalid_option", message);
    }
  }

  /** With `forwardHeaders`, this connection only lists the tools, and each user's calls have one of their own. */
  async call(tool: ListedTool, input: object, context: ToolContext): Promise<string> {
    if (!this.server.forwardHeaders) return this.#call(tool, input, context.signal);
    this.#closing.signal.throwIfAborted();
    return this.#users.use(context, (own) => own.#call(tool, input, context.signal));
  }

  async #call(tool: ListedTool, input: object, signal: AbortSignal): Promise<string> {
    const result = await this.#send(tool, input, signal, true);
    const text = textOf(result, tool.outputSchema != null);
    if (result.isError) throw new Error(this.#secrets.hideInError(text.replace(/^Error: /, "")));
    return this.#secrets.hideInData(text);
  }

  async close(): Promise<void> {
    this.#closing.abort(new CallpenError("closed", `The connection to MCP server "${this.server.name}" is closed.`));
    await Promise.all([this.#users.close(), ...[...this.#uses].map((use) => this.#end(use))]);
  }

  async #send(tool: ListedTool, input: object, signal: AbortSignal, mayResend: boolean): Promise<CallResult> {
    const isNewSession = !this.#current;
    const use = this.#currentUse();
    // A server that was restarted may be another version.
    if (isNewSession) use.session.then(this.#onListChange, () => {});
    use.calls++;
    try {
      const session = await abortable(use.session, signal).catch((error: unknown) => {
        throw new Error(this.#describe("is unavailable, so the call was not made", error));
      });
      return await session.call(tool, input, signal).catch((error: unknown) => {
        if (!(error instanceof SessionLost)) throw new Error(this.#describe("failed", error));
        this.#retire(use);
        if (error instanceof SessionExpired && mayResend) return this.#send(tool, input, signal, false);
        throw new Error(`${this.#describe("was lost", error)} The call may have had its effect, and was not repeated.`);
      });
    } finally {
      // Other calls on a retired HTTP session may still get their answers.
      if (--use.calls === 0 && use !== this.#current) void this.#end(use);
    }
  }

  #currentUse(): SessionUse {
    this.#closing.signal.throwIfAborted();
    if (this.#current) return this.#current;
    const onClose = (): void => {
      this.#retire(use);
      this.#uses.delete(use);
    };
    const onStderr = (tail: string): void => {
      this.#stderr = tail;
    };
    const listeners = { onClose, onStderr, onListChange: this.#onListChange };
    const session = this.#inTime((signal) => openSession(this.#address, { signal, ...listeners }));
    const use: SessionUse = { session, calls: 0 };
    session.catch(onClose);
    this.#uses.add(use);
    this.#current = use;
    return use;
  }

  #retire(use: SessionUse): void {
    if (this.#current !== use) return;
    this.#current = undefined;
    const { name } = this.server;
    if (!this.#closing.signal.aborted) this.#options.logger.info({ server: name }, "MCP session lost");
  }

  #abandon(use: SessionUse): void {
    this.#retire(use);
    void this.#end(use);
  }

  async #end(use: SessionUse): Promise<void> {
    await use.session.then((session) => session.close()).catch(() => {});
    this.#uses.delete(use);
  }

  async #inTime<T>(work: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const { startTimeoutMs } = this.#options;
    const stop = new AbortController();
    const timer = after(startTimeoutMs, () => stop.abort(new Error(`no answer in ${seconds(startTimeoutMs)} s`)));
    const stopListening = onAbort(this.#closing.signal, () => stop.abort(this.#closing.signal.reason));
    try {
      return await work(stop.signal);
    } finally {
      timer.cancel();
      stopListening();
    }
  }

  #describe(what: string, error: unknown): string {
    const { address, name } = this.server;
    // Some services put the key in the URL's path.
    const message = "url" in address ? messageOf(error).replaceAll(address.url, "its URL") : messageOf(error);
    const reason = this.#secrets
      .hideInError(message)
      .slice(0, SHOWN_CHARS)
      .replace(/[.\s]+$/, "");
    return `MCP server "${name}" ${what}: ${reason}.`;
  }
}
