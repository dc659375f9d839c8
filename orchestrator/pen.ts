import { type PenOptions, type PenSettings, penSchema } from "./config.ts";
import type { Container as EngineContainer } from "./container/container.ts";
import { type RunOptions, type RunResult, runToEnd } from "./container/run-to-end.ts";
import { keepAlive } from "./core/clock.ts";
import { parseOrThrow } from "./core/errors.ts";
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
  run(code: string, options?: RunOptions): Promise<RunResult>;
  open(options?: { signal?: AbortSignal | undefined }): Promise<Container>;
  /** The Messages API in process: `new Anthropic({ apiKey: "unused", fetch: pen.fetch })`. */
  fetch(input: string | URL | Request, init?: RequestInit): Promise<Response>;
  /** Replaces the host tools, for later runs and requests. If one is invalid, it rejects and the old ones stay. */
  setTools(tools: readonly Tool[]): Promise<void>;
  /** Stops every sandbox. Runs that are still going reject. */
  close(): Promise<void>;
}

export async function createPen(options: PenOptions = {}): Promise<Pen> {
  return keepAlive(openPen(parseOrThrow(penSchema, options, "invalid_option")));
}

/** @internal */
export async function openPen(settings: PenSettings): Promise<Pen> {
  const library = await openLibrary(settings);
  const { sandbox, hostTools, setTools, newContainer } = library;
  const runSettings = () => ({ catalogue: hostTools.catalogue, limits: settings.limits });
  const closeContainer = (container: EngineContainer): Promise<void> => keepAlive(library.closeContainer(container));

  return {
    sandbox,

    async run(code, options) {
      const container = newContainer();
      // The result does not wait for the sandbox to be destroyed; `close` does.
      return runToEnd(container, code, runSettings(), options).finally(() => void closeContainer(container));
    },

    async open({ signal } = {}) {
      const container = newContainer();
      await keepAlive(container.open(signal)).catch(async (error: unknown) => {
        await closeContainer(container);
        throw error;
      });
      return {
        run: (code, options) => runToEnd(container, code, runSettings(), options),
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
