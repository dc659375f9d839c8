// The backends that work on this machine, and pens that are always closed.
import { afterAll, inject, onTestFinished } from "vitest";
import type { PenOptions } from "../../orchestrator/config.ts";
import { packageFile } from "../../orchestrator/core/package-files.ts";
import { createPen, type Pen } from "../../orchestrator/pen.ts";
import { bareEnvironment } from "../../scripts/support/serve.mjs";
import type { TestBackend } from "./global-setup.ts";
import { RUNS_SLOW, SLOW } from "./slow.ts";

export type { TestBackend };

export const backends: TestBackend[] = inject("backends");

/** bubblewrap where it works, else Docker. For behaviour that does not depend on the backend. */
export const defaultBackend = backends[0] as TestBackend;

export function backendNamed(name: TestBackend["name"]): TestBackend | undefined {
  return backends.find((backend) => backend.name === name);
}

/** For a test of logic that the backends share: `npm test` runs it on one of them, and `.ci/full` on each. */
export function slowUnlessDefault(backend: TestBackend): Partial<typeof SLOW> {
  return backend.name === defaultBackend.name ? {} : SLOW;
}

/**
 * For a sample that leaves the backend to `auto`, which prefers Docker. bubblewrap starts several times faster, so
 * where it works the sample finds an engine only among the slow tests.
 */
export function sampleEnvironment(): Record<string, string> {
  const hidesDocker = !RUNS_SLOW && backendNamed("bubblewrap");
  return { ...bareEnvironment(), ...(hidesDocker && { DOCKER_HOST: `unix://${packageFile("test", "none.sock")}` }) };
}

function penOn(backend: TestBackend, options: PenOptions): Promise<Pen> {
  // No spare sandbox unless a test asks for one: it would double the starts.
  return createPen({ ...options, sandbox: { warm: 0, ...backend.sandbox, ...options.sandbox } });
}

/** Call it inside a test. The pen is closed when that test ends, however it ends. */
export function testPen(options: PenOptions = {}, backend = defaultBackend): Promise<Pen> {
  const pen = penOn(backend, options);
  onTestFinished(() => closeIfMade(pen));
  return pen;
}

/** Call it in a file or a `describe`. The pen is made on first use, and closed after the last test there. */
export function sharedPen(options: PenOptions = {}, backend = defaultBackend): () => Promise<Pen> {
  let pen: Promise<Pen> | undefined;
  afterAll(() => closeIfMade(pen));
  return () => {
    pen ??= penOn(backend, options);
    return pen;
  };
}

/** Like `sharedPen`, but runs every cell in one container, which spares a start for each test. */
export function sharedContainer(options: PenOptions = {}, backend = defaultBackend): Pen["run"] {
  const pen = sharedPen(options, backend);
  let container: ReturnType<Pen["open"]> | undefined;
  return async (code, runOptions) => {
    container ??= pen().then((made) => made.open());
    return (await container).run(code, runOptions);
  };
}

async function closeIfMade(pen: Promise<Pen> | undefined): Promise<void> {
  await (await pen?.catch(() => undefined))?.close();
}
