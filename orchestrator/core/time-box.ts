import { createContext, Script } from "node:vm";

const script = new Script("work()");
let context: { work?: (() => unknown) | undefined } | undefined;

export const OUT_OF_TIME = Symbol("out of time");

/** Runs synchronous work with a deadline. Only `vm` can stop a regular expression that is backtracking. */
export function timeBox<T>(ms: number, work: () => T): T | typeof OUT_OF_TIME {
  context ??= createContext({});
  context.work = work;
  try {
    return script.runInContext(context, { timeout: Math.ceil(ms) });
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ERR_SCRIPT_EXECUTION_TIMEOUT") return OUT_OF_TIME;
    throw error;
  } finally {
    context.work = undefined;
  }
}
