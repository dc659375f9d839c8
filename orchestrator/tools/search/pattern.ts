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
  function* search(): Generator<void, Matched<Tool>> {
    let expression: InstanceType<typeof RE2JS>;
    try {
      expression = RE2JS.compile(pattern, RE2JS.CASE_INSENSITIVE);
    } catch (error) {
      return { fault: messageOf(error) };
    }
    for (const textsOf of PARTS) {
      for (const tool of tools) {
        if (found.size === limit) break;
        yield;
        if (!found.has(tool) && textsOf(tool).some((text) => expression.test(text))) found.add(tool);
      }
    }
    return { tools: [...found] };
  }

  const steps = search();
  let spentMs = 0;
  function takeSteps(): Matched<Tool> | undefined {
    const began = performance.now();
    let step = steps.next();
    while (!step.done && performance.now() - began < STEP_MS) step = steps.next();
    spentMs += performance.now() - began;
    return step.value || undefined;
  }
  while (spentMs < MAX_TOTAL_MS) {
    const outcome = await paced(() => timeBox(MAX_STEP_MS, takeSteps));
    if (outcome) return outcome;
  }
  return OUT_OF_TIME;
}
