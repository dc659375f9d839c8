// Decides where the input of each call is checked, so that no schema and no input holds up the event loop. A check that
// is sure to be short just runs. Any other runs under a deadline, and if it misses that, again on a thread.
import type { Logger } from "../core/logger.ts";
import { paced } from "../core/pace.ts";
import { OUT_OF_TIME, timeBox } from "../core/time-box.ts";
import type { CatalogueTool } from "../tools/define.ts";
import type { Checked, InputCheck, Portable } from "../tools/input-check.ts";
import { checkOnThread } from "./check-thread.ts";

// A run's allowance on the event loop. Ordinary calls earn far more than they spend.
const ALLOWANCE_MS = 200;
const EARNED_MS_PER_CALL = 1;
/** A JSON Schema leaves this much of the allowance unused, since it can move to the thread. */
const RESERVED_MS = 100;
/** A zod schema cannot move, so it gets more time for a large input. */
const ZOD_BYTES_PER_MS = 10_000;
// The deadline on the thread, which only a check that is far from linear misses.
const THREAD_MS = 1000;
const THREAD_BYTES_PER_MS = 2000;
const THREAD_SCHEMA_CHARS_PER_MS = 20;

const TOO_SLOW = { fault: "checking it against the schema took too long; a pattern may be backtracking" };

export interface ToolInput {
  tool: CatalogueTool;
  input: Record<string, unknown>;
  inputJson: string;
  inputBytes: number;
}

/** Wrapped, so that the next check does not wait for an async refinement. */
interface Begun {
  checked: Checked | Promise<Checked>;
}

const warnedOf = new WeakSet<InputCheck>();

/** One for each run. */
export class InputChecker {
  readonly #logger: Logger;
  #allowanceMs = ALLOWANCE_MS;
  #hasOverrunThread = false;
  /** The last check that had to wait. Later ones wait behind it, so that calls keep their order. */
  #waiting: Promise<void> | undefined;

  constructor(logger: Logger) {
    this.#logger = logger;
  }

  /** Throws or rejects if the check itself fails. */
  check(call: ToolInput): Checked | Promise<Checked> {
    this.#warnOfSkipped(call.tool);
    const begin = (): Begun | Promise<Begun> => paced(() => this.#begin(call));
    const begun = this.#waiting ? this.#waiting.then(begin) : begin();
    if (!(begun instanceof Promise)) return begun.checked;
    const leave = (): void => {
      if (this.#waiting === waiting) this.#waiting = undefined;
    };
    const waiting = begun.then(leave, leave);
    this.#waiting = waiting;
    return begun.then(({ checked }) => checked);
  }

  #begin(call: ToolInput): Begun | Promise<Begun> {
    const { tool, input, inputBytes } = call;
    const { portable, isQuick, check } = tool.input;
    if (isQuick(inputBytes)) return { checked: check(input) };
    if (!portable) {
      const checked = this.#allowanceMs > 0 ? this.#onLoop(call, inputBytes / ZOD_BYTES_PER_MS, 0) : OUT_OF_TIME;
      return { checked: checked === OUT_OF_TIME ? TOO_SLOW : checked };
    }
    try {
      const checked = portable.isStoppable ? this.#onLoop(call, 0, RESERVED_MS) : OUT_OF_TIME;
      if (checked !== OUT_OF_TIME) return { checked };
    } catch {
      // The thread has a deeper stack, and reports the error if it meets it too.
    }
    return this.#onThread(call, portable);
  }

  #onLoop({ tool, input }: ToolInput, extraMs: number, reservedMs: number): Begun["checked"] | typeof OUT_OF_TIME {
    const availableMs = Math.min(this.#allowanceMs + EARNED_MS_PER_CALL, ALLOWANCE_MS) + extraMs;
    let spentMs = availableMs - reservedMs;
    if (spentMs <= 0) return OUT_OF_TIME;
    const checked = timeBox(spentMs, () => {
      const began = performance.now();
      const result = tool.input.check(input);
      spentMs = performance.now() - began;
      return result;
    });
    this.#allowanceMs = availableMs - spentMs;
    return checked;
  }

  async #onThread(call: ToolInput, schema: Portable): Promise<Begun> {
    // All runs share the thread.
    if (this.#hasOverrunThread) return { checked: TOO_SLOW };
    const ms = THREAD_MS + call.inputBytes / THREAD_BYTES_PER_MS + schema.json.length / THREAD_SCHEMA_CHARS_PER_MS;
    const checked = await checkOnThread(schema, call, ms);
    this.#hasOverrunThread = checked === OUT_OF_TIME;
    return { checked: checked === OUT_OF_TIME ? TOO_SLOW : checked };
  }

  #warnOfSkipped({ name, input }: CatalogueTool): void {
    if (input.skipped.length === 0 || warnedOf.has(input)) return;
    warnedOf.add(input);
    const patterns = input.skipped.slice(0, 10).map((pattern) => pattern.slice(0, 200));
    this.#logger.warn(
      { tool: name, patterns },
      "a tool's schema has patterns that cannot be read, and are not checked",
    );
  }
}
