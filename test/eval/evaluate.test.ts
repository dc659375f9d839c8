import { cpSync, existsSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { evaluate } from "../../orchestrator/eval/evaluate.ts";
import { tasksOf } from "../../orchestrator/eval/task-file.ts";
import { scriptedUpstream } from "../../orchestrator/testing/index.ts";
import { tempFolder } from "../support/child.ts";
import { answers, fails, modelServer, says, sends } from "../support/messages-server.ts";
import { setupWith } from "./setup.ts";

const TOOL = { name: "look", description: "Looks.", run: () => 41 };
const LIST = [
  { id: "a", question: "A?", answer: 41 },
  { id: "b", question: "B?", answer: 42 },
];
const tasksFrom = (list = LIST, tool = TOOL) => tasksOf(list, "tasks.yaml", () => [tool]);
const plan = (more = {}) => ({ tasks: tasksFrom(), ways: ["direct"], folder: tempFolder(), ...more });
const outcomes = (results) => results.map(({ outcome }) => outcome);

const HELLO = [says("Hello.")];
const NO_RETRY = { "x-should-retry": "false" };
const DOWN = fails(503, "api_error", NO_RETRY);

test("a server that goes down is not scored, and the eval goes on from there", async () => {
  const given = plan();
  const first = await modelServer([HELLO, [says("41")], DOWN, DOWN]);
  await expect(evaluate(given, setupWith(first.upstream))).rejects.toThrow(
    /stopped at b, which is not scored.*api_error/,
  );
  expect(readdirSync(join(given.folder, "direct"))).toEqual(["a.json", "a.txt"]);

  const second = await modelServer([HELLO, [says("40")]]);
  expect(outcomes(await evaluate(given, setupWith(second.upstream)))).toEqual(["right", "wrong_answer"]);
  expect(second.requests[1].messages).toEqual([{ role: "user", content: "B?" }]);

  // With nothing left to do, no server is asked.
  expect(outcomes(await evaluate(given, setupWith(second.upstream)))).toEqual(["right", "wrong_answer"]);
  expect(second.requests).toHaveLength(2);

  rmSync(join(given.folder, "direct/b.json"));
  const third = await modelServer([HELLO, [says("42")]]);
  expect(outcomes(await evaluate(given, setupWith(third.upstream)))).toEqual(["right", "right"]);
});

test("a server that fails one task and still answers has that as its failure", async () => {
  const { upstream } = await modelServer([HELLO, fails(500, "api_error", NO_RETRY), HELLO, [says("42")]]);
  expect(await evaluate(plan(), setupWith(upstream))).toMatchObject([
    { outcome: "server_error", failureOf: "server" },
    { outcome: "right" },
  ]);
});

test("a rate limit is retried, and stops the eval if it lasts", async () => {
  const limited = fails(429, "rate_limit_error", { "retry-after-ms": "1" });
  const { upstream } = await modelServer([HELLO, limited, [says("41")], limited, limited, limited]);
  await expect(evaluate(plan(), setupWith(upstream))).rejects.toThrow(/stopped at b, .* the server is busy: 429/);
});

test("a refused key runs no task, and leaves no folder", async () => {
  const folder = join(tempFolder(), "out");
  const { upstream } = await modelServer([fails(401, "authentication_error")]);
  await expect(evaluate(plan({ folder }), setupWith(upstream))).rejects.toThrow(
    /^No task was run.*authentication_error/,
  );
  expect(existsSync(folder)).toBe(false);
});

test("the temperature is 0 unless the server refuses it, and one that was asked for is never dropped", async () => {
  const refusal = sends(400, { error: { message: "Unsupported value: 'temperature' does not support 0" } });
  const temperatures = async (steps, more = {}) => {
    const { upstream, requests } = await modelServer([...steps, HELLO, HELLO]);
    await evaluate(plan({ tasks: tasksFrom(LIST.slice(1)) }), setupWith(upstream, more));
    return requests.map(({ temperature }) => temperature);
  };
  expect(await temperatures([])).toEqual([0, 0]);
  expect(await temperatures([refusal])).toEqual([0, undefined, undefined]);
  expect(await temperatures([], { temperature: 0.6 })).toEqual([0.6, 0.6]);
  await expect(temperatures([refusal], { temperature: 0 })).rejects.toThrow("does not support 0");
});

describe("a folder that has results", () => {
  const upstream = scriptedUpstream(["41"]);
  async function begun() {
    const given = plan({ conditions: { "the server": "one" } });
    await evaluate({ ...given, tasks: given.tasks.slice(0, 1) }, setupWith(upstream));
    return given;
  }

  test("refuses other settings, another model and changed tasks, and says which", async () => {
    const given = await begun();
    const swapped = await modelServer([answers(HELLO, { model: "other.gguf" })]);
    const changes = [
      [{}, { model: "n" }, "--model has changed since (m then, n now)"],
      [{}, { maxTokens: 9 }, "--max-tokens has changed since (500 then, 9 now)"],
      [{}, { maxModelCalls: 3 }, "--max-model-calls has changed since (none then, 3 now)"],
      [{}, { temperature: 1 }, "the temperature has changed since (0 then, 1 now)"],
      [{}, { pen: { limits: { outputChars: 99 } } }, "a limit, serverTools or the policy has changed"],
      [
        {},
        { upstream: swapped.upstream },
        "the model that the server names has changed since (m then, other.gguf now)",
      ],
      [{ conditions: { "the server": "two" } }, {}, "the server has changed"],
      [{ tasks: tasksFrom([{ ...LIST[0], answer: 7 }]) }, {}, "the task a or its tools have changed"],
      [{ tasks: tasksFrom(LIST, { ...TOOL, description: "Sees." }) }, {}, "the task a or its tools have changed"],
    ];
    for (const [inPlan, inSetup, words] of changes) {
      await expect(evaluate({ ...given, ...inPlan }, setupWith(upstream, inSetup))).rejects.toThrow(words);
    }
    expect(readdirSync(join(given.folder, "direct"))).toEqual(["a.json", "a.txt"]);
    expect(outcomes(await evaluate(given, setupWith(upstream)))).toEqual(["right", "wrong_answer"]);
  });

  test.each([
    ["{", /Cannot read .*a\.json/],
    ['{"version": 2}', /a\.json: version: is newer than this callpen/],
  ])("names a result that it cannot read: %s", async (text, words) => {
    const given = await begun();
    writeFileSync(join(given.folder, "direct/a.json"), text);
    await expect(evaluate(given, setupWith(upstream))).rejects.toThrow(words);
  });

  test("opens in version 1", async () => {
    const folder = tempFolder();
    cpSync(join(import.meta.dirname, "results-v1"), folder, { recursive: true });
    const results = await evaluate(plan({ folder }), setupWith(scriptedUpstream(["Not to be asked."])));
    expect(results).toMatchObject([
      { task: "a", outcome: "right", reply: "41", modelCalls: 1 },
      { task: "b", outcome: "wrong_answer", failureOf: "model" },
    ]);
  });
});
