import { join } from "node:path";
import { z } from "zod";
import { CallpenError, parseOrThrow } from "../core/errors.ts";
import { safeFileName } from "../core/file-names.ts";
import { evaluate } from "../eval/evaluate.ts";
import { digestOf } from "../eval/folder.ts";
import { reportText } from "../eval/report.ts";
import { SUITE } from "../eval/suite/index.ts";
import { summarize } from "../eval/summary.ts";
import { chooseTasks, chooseWays, tasksOf } from "../eval/task-file.ts";
import type { Tool } from "../tools/define.ts";
import type { Config } from "./config-file.ts";
import { EvalProgress } from "./eval-progress.ts";
import { readData } from "./files.ts";
import { type AskedModelFlags, askedModel, withPen } from "./one-shot.ts";
import { configFrom, type PenFlags, penSettings } from "./settings.ts";
import { takeStdout } from "./stdout.ts";
import { warnOfUnused } from "./unused-settings.ts";

const REAL_CALLS =
  "callpen: warning: your tools are really called. Each task is run once in each way, and so are its writes.";

interface EvalFlags extends PenFlags, AskedModelFlags {
  tasks?: string;
  ways: string;
  only?: string;
  out?: string;
  maxModelCalls?: string;
  temperature?: string;
  json?: boolean;
}

export async function runEval(flags: EvalFlags): Promise<number> {
  const stdout = takeStdout();
  if (flags.style) throw invalid(`eval tries each style. For only this one, write --ways ${flags.style}.`);
  const ways = chooseWays(flags.ways);
  const temperature = temperatureIn(flags);
  const count = z.coerce.number().int().positive().optional();
  const maxModelCalls = parseOrThrow(count, flags.maxModelCalls, "invalid_option", "--max-model-calls: ");
  const config = await configFor(flags);
  let ownTools: Tool[] = [];
  const all = flags.tasks === undefined ? SUITE : tasksOf(await readData(flags.tasks), flags.tasks, () => ownTools);
  const tasks = chooseTasks(all, flags.only);
  const asked = await askedModel(config, flags);
  const folder = flags.out ?? join("callpen-eval", safeFileName(asked.model));

  return withPen(config, {}, async (_pen, signal, tools) => {
    ownTools = tools;
    if (flags.tasks !== undefined) {
      if (tools.length === 0) throw invalid("Your own tasks need your own tools. Name them with --tools or --mcp.");
      console.error(REAL_CALLS);
    }
    const setup = { ...asked, maxModelCalls, temperature, signal, pen: await penSettings(config, {}) };
    const conditions = { "the model's server or its settings": digestOf(serverIn(config)) };
    const progress = new EvalProgress(folder);
    const results = await evaluate({ tasks, ways, folder, conditions }, setup, progress).finally(() => progress.end());
    const summary = summarize(results);
    const text = flags.json
      ? `${JSON.stringify({ model: asked.model, folder, ...summary }, null, 2)}\n`
      : `${reportText(summary)}\nThe transcripts are in ${folder}.\n`;
    await new Promise((flushed) => stdout.write(text, flushed));
    return 0;
  });
}

function temperatureIn({ temperature }: EvalFlags): number | undefined {
  const number = z
    .string()
    .regex(/^\d*\.?\d+$/, "must be a number, such as 0.6")
    .transform(Number);
  return parseOrThrow(number.optional(), temperature, "invalid_option", "--temperature: ");
}

/** The built-in tasks bring their tools. So a gateway's config serves, without its tools and the rules for them. */
async function configFor(flags: EvalFlags): Promise<Config> {
  const config = await configFrom(flags);
  const isBuiltIn = flags.tasks === undefined;
  if (isBuiltIn && (flags.tools ?? flags.mcp ?? flags.openapi))
    throw invalid("--tools, --mcp and --openapi go with --tasks FILE. The built-in tasks have tools.");
  warnOfUnused(config, isBuiltIn ? "eval" : "eval --tasks");
  if (!isBuiltIn) return config;
  return {
    ...config,
    audit: undefined,
    tools: undefined,
    mcpServers: {},
    openapi: {},
    policy: undefined,
    hooks: undefined,
  };
}

/** Without the key and the timeout, which a user may have to change in order to go on, or what eval overrides. */
function serverIn({ upstream, script, upstreams, models }: Config): object {
  const servers = Object.entries(upstreams ?? {}).map(([name, server]) => [
    name,
    { ...server, keyEnv: undefined, timeoutMs: undefined },
  ]);
  const unused = { style: undefined, code: undefined };
  const routes = Object.entries(models ?? {}).map(([name, model]) => [name, { ...model, ...unused }]);
  return { upstream, script, servers, routes };
}

function invalid(message: string): CallpenError {
  return new CallpenError("invalid_option", message);
}
