// The thread for checks that are too long for the event loop. It starts when one comes, and ends when none has of late.
import { once } from "node:events";
import { createRequire } from "node:module";
import { Worker } from "node:worker_threads";
import { OUT_OF_TIME } from "../core/time-box.ts";
import { type Checked, describeErrors, type Portable } from "../tools/input-check.ts";
import { AJV_OPTIONS } from "../tools/keywords.ts";

const IDLE_MS = 10_000;
/** Ajv nests its code once for each property, so a large schema needs a deep stack. */
const RESOURCE_LIMITS = { maxOldGenerationSizeMb: 1024, stackSizeMb: 16 };

// Text and not a file, so that it runs the same from the sources and from the build.
const SOURCE = `
const { parentPort, workerData } = require("node:worker_threads");
const { Ajv2020 } = require(workerData.ajvPath);
const compiled = new Map();
parentPort.on("message", ({ json, patterns, input }) => {
  if (!compiled.has(json)) {
    if (compiled.size >= 16) compiled.clear();
    const regExp = Object.assign((text) => new RegExp(...patterns.get(text)), { code: "regExp" });
    const ajv = new Ajv2020({ ...workerData.options, code: { optimize: false, regExp } });
    compiled.set(json, ajv.compile(JSON.parse(json)));
  }
  const validate = compiled.get(json);
  parentPort.postMessage(validate(JSON.parse(input)) ? null : validate.errors.slice(0, 3));
});
parentPort.postMessage("ready");
`;

type Input = { input: unknown; inputJson: string };

let thread: Worker | undefined;
let idleTimer: NodeJS.Timeout | undefined;
let queue: Promise<unknown> = Promise.resolve();

/** Checks take turns, and `ms` counts from the start of this one's. Rejects if the check itself fails. */
export function checkOnThread(schema: Portable, input: Input, ms: number): Promise<Checked | typeof OUT_OF_TIME> {
  const checked = queue.then(() => check(schema, input, ms));
  queue = checked.catch(() => {});
  return checked;
}

async function check(
  { json, patterns }: Portable,
  { input, inputJson }: Input,
  ms: number,
): Promise<Checked | typeof OUT_OF_TIME> {
  clearTimeout(idleTimer);
  let signal: AbortSignal | undefined;
  try {
    thread ??= await start();
    thread.postMessage({ json, patterns, input: inputJson });
    signal = AbortSignal.timeout(Math.ceil(ms));
    thread.ref();
    const [errors] = await once(thread, "message", { signal });
    thread.unref();
    idleTimer = setTimeout(stop, IDLE_MS).unref();
    return errors ? { fault: describeErrors(errors) } : { value: input };
  } catch (error) {
    stop();
    if (signal?.aborted) return OUT_OF_TIME;
    throw error;
  }
}

async function start(): Promise<Worker> {
  const workerData = { ajvPath: createRequire(import.meta.url).resolve("ajv/dist/2020.js"), options: AJV_OPTIONS };
  const worker = new Worker(SOURCE, { eval: true, execArgv: [], workerData, resourceLimits: RESOURCE_LIMITS });
  // An error reaches the check that waits. One that comes after its deadline must not end the process.
  worker.on("error", () => {});
  await once(worker, "message");
  return worker;
}

function stop(): void {
  void thread?.terminate();
  thread = undefined;
}
