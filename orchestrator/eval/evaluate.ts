// Runs the attempts that a folder does not hold yet.
import { CallpenError } from "../core/errors.ts";
import { packageVersion } from "../core/version.ts";
import { attempt, type Setup } from "./attempt.ts";
import { type Conditions, digestOf, ResultFolder } from "./folder.ts";
import { firstContact, notServing, probe } from "./probe.ts";
import type { Result, Way } from "./result.ts";
import type { Task } from "./task.ts";

/** Too many requests, and overloaded. They say nothing of the task, and a small probe may well get through. */
const BUSY_STATUSES = new Set<unknown>([429, 529]);

export interface Plan {
  tasks: readonly Task[];
  ways: readonly Way[];
  folder: string;
  /** What only the caller knows of the setup, such as the server's address. */
  conditions?: Conditions;
}

export interface Progress {
  /** Not called if nothing is left to do. `temperature` is what the attempts are made with. */
  begin(start: { done: number; total: number; temperature: number | undefined }): void;
  attempting(task: Task, way: Way): void;
  finished(result: Result): void;
}

/** Resolves to the result of each task in each way, whether it was made now or earlier. */
export async function evaluate(plan: Plan, given: Setup, progress?: Progress): Promise<Result[]> {
  const folder = await ResultFolder.open(plan.folder);
  folder.require({
    "--model": given.model,
    "--max-tokens": given.maxTokens,
    "--max-model-calls": given.maxModelCalls ?? null,
    ...plan.conditions,
  });
  if (given.temperature !== undefined) folder.require({ "the temperature": given.temperature });
  folder.requireUnchanged(plan.tasks);
  // One way at a time, and tasks with the same tools in a row, so that the server's prompt cache serves them.
  const all = plan.ways.flatMap((way) => plan.tasks.map((task) => ({ task, way })));
  const left = all.filter(({ task, way }) => !folder.find(task, way));

  if (left.length > 0) {
    const { setup, servedAs } = await firstContact(given);
    const { limits, serverTools, policy } = setup.pen;
    // Only now, so that a finished eval can be read with its server off, and by a later release.
    folder.require({
      "the temperature": setup.temperature ?? null,
      "the model that the server names": servedAs,
      "callpen's version": packageVersion(),
      "a limit, serverTools or the policy": digestOf({ limits, serverTools, policy }),
    });
    progress?.begin({ done: all.length - left.length, total: all.length, temperature: setup.temperature });
    for (const { task, way } of left) {
      await folder.prepare(way);
      progress?.attempting(task, way);
      const made = await attempt(task, way, setup);
      const stopped = `The eval stopped at ${task.id}, which is not scored`;
      if (BUSY_STATUSES.has(made.status)) {
        throw new CallpenError("upstream_failed", `${stopped}, because the server is busy: ${made.result.reason}`);
      }
      if (made.result.outcome === "server_error") await probe(setup).catch(notServing(stopped));
      await folder.save(task, made);
      progress?.finished(made.result);
    }
  }
  return all.map(({ task, way }) => folder.find(task, way) as Result);
}
