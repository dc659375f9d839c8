// Finds the tools that a regular expression matches. The model writes it, so RE2 runs it, in linear time.
import { messageOf } from "../../core/errors.ts";
import { paced } from "../../core/pace.ts";
import { OUT_OF_TIME, timeBox } from "../../core/time-box.ts";
import { fieldsOf, type Searchable } from "./text.ts";

/** The managed service's limit. */
export const MAX_PATTERN_CHARS = 200;
// Linear time is still the text's length times the pattern's size, and `.{999}` is large. So there are clocks too.
const STEP_MS = 10;
const MAX_STEP_MS = 150;
const MAX_TOTAL_MS = 5000;
/** A step may overrun only because the machine is busy, so it is tried again. */
const MAX_OVERRUNS = 4;

/** A match in a name comes first, and one in an argument last. */
const PARTS: ((tool: Searchable) => string[])[] = [
  ({ name }) => [name],
  ({ description }) => [description],
  ({ input }) => fieldsOf(input.schema),
];

export type Matched<Tool> = { tools: Tool[] } | { fault: string } | typeof OUT_OF_TIME;

export async function matchTools<Tool extends Searchable>(
  tools: readonly Tool[],
  pattern: string,
  limit: number,
): Promise<Matched<Tool>> {
  const { RE2JS } = await import("re2js");
  const found = new Set<Tool>();
  let expression: InstanceType<typeof RE2JS> | undefined;
  /** Counts through the tools once for each of `PARTS`. */
  let place = 0;

  function takeSteps(): Matched<Tool> | undefined {
    const until = performance.now() + STEP_MS;
    try {
      expression ??= RE2JS.compile(pattern, RE2JS.CASE_INSENSITIVE);
    } catch (error) {
      return { fault: messageOf(error) };
    }
    for (; place < PARTS.length * tools.length && found.size < limit; place++) {
      if (performance.now() > until) return undefined;
      const tool = tools[place % tools.length] as Tool;
      const texts = found.has(tool) ? [] : PARTS[Math.floor(place / tools.length)]?.(tool);
      if (texts?.some((text) => expression?.test(text))) found.add(tool);
    }
    return { tools: [...found] };
  }

  for (let spentMs = 0, overruns = 0; spentMs < MAX_TOTAL_MS && overruns < MAX_OVERRUNS; ) {
    const outcome = await paced(() => {
      const began = performance.now();
      const result = timeBox(MAX_STEP_MS, takeSteps);
      spentMs += performance.now() - began;
      return result;
    });
    if (outcome === OUT_OF_TIME) {
      overruns++;
      // It was stopped at any point, so its state is not to be trusted.
      expression = undefined;
    } else if (outcome) {
      return outcome;
    }
  }
  return OUT_OF_TIME;
}
