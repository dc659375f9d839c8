// The library's side of an engine: containers that live in this process, and the API in memory.
import type { PenSettings } from "../config.ts";
import { Container } from "../container/container.ts";
import { sandboxesOf } from "../container/held-sandbox.ts";
import { CallpenError } from "../core/errors.ts";
import { Accounts } from "../core/quotas.ts";
import { Blobs } from "../store/blobs.ts";
import type { Api, openApiInMemory } from "./api.ts";
import { type Engine, openEngine } from "./engine.ts";

const PEN_CLOSED = "The pen is closed.";

export interface Library extends Pick<Engine, "sandbox" | "hostTools" | "setTools"> {
  newContainer(tenant: string): Container;
  /** Its files go with it. */
  closeContainer(container: Container): Promise<void>;
  /** It is opened on first use. */
  api(): Promise<Pick<Api, "handle">>;
  close(): Promise<void>;
}

export async function openLibrary(settings: PenSettings): Promise<Library> {
  const { limits, logger, observer } = settings;
  const accounts = new Accounts();
  const engine = await openEngine(settings, { accounts, observer, blobs: Blobs.inMemory(limits, accounts) });
  const { pool, controls, blobs, sandbox, hostTools, setTools } = engine;
  const containers = new Set<Container>();
  let api: ReturnType<typeof openApiInMemory> | undefined;
  let closing: Promise<void> | undefined;

  async function closeAll(): Promise<void> {
    pool.stopStarting();
    hostTools.close();
    const closingEach = [...containers].map((each) => each.close(PEN_CLOSED));
    await Promise.all([api?.then((opened) => opened.close()), ...closingEach]).finally(() => pool.close());
  }

  return {
    sandbox,
    hostTools,
    setTools,

    newContainer(tenant) {
      if (closing) throw new CallpenError("closed", PEN_CLOSED);
      const account = accounts.of(tenant);
      const container = new Container({ sandboxes: sandboxesOf(pool), account, controls, blobs, limits, logger });
      containers.add(container);
      return container;
    },

    closeContainer(container) {
      containers.delete(container);
      return container.close().then(() => container.workspace.discard());
    },

    api() {
      if (closing && !api) throw new CallpenError("closed", PEN_CLOSED);
      api ??= import("./api.ts").then((wiring) => wiring.openApiInMemory(engine));
      return api;
    },

    close() {
      closing ??= closeAll();
      return closing;
    },
  };
}
