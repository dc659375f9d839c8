import { z } from "zod";
import { type PenOptions, type PenSettings, penSchema } from "./config.ts";
import type { Container as EngineContainer } from "./container/container.ts";
import { type RunOptions, type RunResult, runToEnd } from "./container/run-to-end.ts";
import { keepAlive } from "./core/clock.ts";
import { parseOrThrow } from "./core/errors.ts";
import { DEFAULT_TENANT, tenantName } from "./core/quotas.ts";
import type { Tool } from "./tools/define.ts";
import type { SandboxInfo } from "./wiring/engine.ts";
import { openLibrary } from "./wiring/library.ts";

/** Keeps variables and files from one run to the next. Runs take turns. */
export interface Container {
  run(code: string, options?: RunOptions): Promise<RunResult>;
  close(): Promise<void>;
}

export interface Pen {
  readonly sandbox: SandboxInfo;
  /** Runs Python in a fresh sandbox, which is then destroyed. However the code ends, that is a result. */
  run(code: string, options?: RunOptions & { tenant?: string | undefined }): Promise<RunResult>;
  open(options?: { signal?: AbortSignal | undefined; tenant?: string | undefined }): Promise<Container>;
  /** The Messages API in process: `new Anthropic({ apiKey: "unused", fetch: pen.fetch })`. */
  fetch(input: string | URL | Request, init?: RequestInit): Promise<Response>;
  /** Replaces the host tools, for later runs and requests. If one is invalid, it rejects and the old ones stay. */
  setTools(tools: readonly Tool[]): Promise<void>;
  /** Stops every sandbox. Runs that are still going reject. */
  close(): Promise<void>;
}

const withTenant = z.looseObject({ tenant: tenantName.default(DEFAULT_TENANT) });

export async function createPen(options: PenOptions = {}): Promise<Pen> {
  return keepAlive(openPen(parseOrThrow(penSchema, options, "invalid_option")));
}

/** @internal */
export async function openPen(settings: PenSettings): Promise<Pen> {
  const library = await openLibrary(settings);
  const { sandbox, hostTools, setTools, newContainer } = library;
  const { limits } = settings;
  const closeContainer = (container: EngineContainer): Promise<void> => keepAlive(library.closeContainer(container));
  const runFor = (tenant: string, container: EngineContainer, code: string, options?: RunOptions): Promise<RunResult> =>
    runToEnd(container, code, { catalogueFor: (user) => hostTools.catalogueFor({ tenant, user }), limits }, options);

  return {
    sandbox,

    async run(code, given = {}) {
      const { tenant, ...options } = parseOrThrow(withTenant, given, "invalid_option");
      const container = newContainer(tenant);
      // The result does not wait for the sandbox to be destroyed; `close` does.
      return runFor(tenant, container, code, options).finally(() => void closeContainer(container));
    },

    async open(options = {}) {
      const { tenant } = parseOrThrow(withTenant, options, "invalid_option");
      const container = newContainer(tenant);
      await keepAlive(container.open(options.signal)).catch(async (error: unknown) => {
        await closeContainer(container);
        throw error;
      });
      return {
        run: (code, options) => runFor(tenant, container, code, options),
        close: () => closeContainer(container),
      };
    },

    async fetch(input, init) {
      const request = new Request(input, init);
      request.signal.throwIfAborted();
      const response = await keepAlive(library.api().then(({ handle }) => handle(request)));
      request.signal.throwIfAborted();
      return response;
    },

    setTools: async (tools) =>
      setTools(parseOrThrow(penSchema.shape.tools.unwrap(), tools, "invalid_option", "tools: ")),

    close: () => keepAlive(library.close()),
  };
}
