// Keeps many short pieces of work, from all requests together, from adding up to one long stall of the event loop.
import { setImmediate } from "node:timers/promises";

const SLICE_MS = 20;
/** A flood of connections gets this long between two slices, and so cannot stop the work. */
const ACCEPT_MS = 50;
const SHORT_TEXT_CHARS = 64 * 1024;

let sliceEndsAt = 0;
let nextSlice: Promise<void> | undefined;
let hasAccepted = false;

/** Does `work` at once if the event loop has just had a turn, and otherwise after its next. */
export function paced<T>(work: () => T | Promise<T>): T | Promise<T> {
  if (performance.now() < sliceEndsAt) return work();
  nextSlice ??= letLoopTurn();
  return nextSlice.then(() => paced(work));
}

/** For work in proportion to a text, which is nearly always too short to be worth a wait. */
export function pacedIfLong<T>(length: number, work: () => T): T | Promise<T> {
  return length > SHORT_TEXT_CHARS ? paced(work) : work();
}

/** Runs a generator to its end. The event loop may have a turn at each `yield`. */
export async function inSteps<T>(steps: Iterator<unknown, T>): Promise<T> {
  const takeSteps = (): IteratorResult<unknown, T> => {
    for (;;) {
      const step = steps.next();
      if (step.done || performance.now() >= sliceEndsAt) return step;
    }
  };
  for (;;) {
    const step = await paced(takeSteps);
    if (step.done) return step.value;
  }
}

/** Node accepts one connection in each turn of the loop. Others may be waiting behind this one, so turns stay short. */
export function noteConnection(): void {
  hasAccepted = true;
  sliceEndsAt = 0;
}

async function letLoopTurn(): Promise<void> {
  // The first immediate may run in the present turn, before any socket has been looked at.
  await setImmediate();
  const acceptUntil = performance.now() + ACCEPT_MS;
  do {
    hasAccepted = false;
    await setImmediate();
  } while (hasAccepted && performance.now() < acceptUntil);
  nextSlice = undefined;
  sliceEndsAt = performance.now() + SLICE_MS;
}
