// What a team with no JavaScript can say: flags and the config file.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import Anthropic from "@anthropic-ai/sdk";
import { expect, test } from "vitest";
import { cassetteSection } from "../../orchestrator/cli/cassette-settings.ts";
import { configSchema } from "../../orchestrator/cli/config-file.ts";
import { openModelAndTools } from "../../orchestrator/cli/model-and-tools.ts";
import { ADD_TOOL, callpen, folderWith, OWN_FAILURE, SANDBOX, startServe } from "../cli/program.ts";
import { Chat, CODE_TOOL } from "../support/messages-client.ts";
import { SLOW } from "../support/slow.ts";
import { answerOf } from "./flow.ts";

test("serve records what is new, masks, normalizes, ignores and checks the tools", SLOW, async () => {
  const cassette = { ignore: ["system"], normalize: ["\\s+"], mask: { key: { env: "THE_KEY" } } };
  const cwd = folderWith({
    "c.json": { script: "s.json", tools: "tools.mjs", storage: "memory", cassette },
    "s.json": [{ code: 'print(await add(a="key ", b="dummy-1"), end="")' }, "Got {{output}}"],
    "tools.mjs": ADD_TOOL,
  });
  const args = ["--config", "c.json", ...SANDBOX];
  async function asking(flags, THE_KEY, questions) {
    const server = await startServe(cwd, [...args, ...flags], { env: { THE_KEY } });
    const client = new Anthropic({ baseURL: server.url, apiKey: "dummy", authToken: null });
    const chat = () => new Chat(client, { tools: [CODE_TOOL], system: flags[0] });
    const answers = [];
    for (const question of questions) answers.push(await answerOf(chat().say(question)));
    const { code, stderr } = await server.stop();
    expect(code, stderr).toBe(0);
    return answers;
  }
  await asking(["--record", "t.json", "--only-new"], "dummy-1", ["Go on."]);
  writeFileSync(join(cwd, "s.json"), '["New."]');
  await asking(["--record", "t.json", "--only-new"], "dummy-1", ["Go on.", "More."]);
  expect(readFileSync(join(cwd, "t.json"), "utf8")).not.toContain("dummy");
  const replay = ["--replay", "t.json", "--check-tools"];
  expect(await asking(replay, "dummy-2", ["Go  on.", "More."])).toEqual(["Got key dummy-2", "New."]);

  writeFileSync(join(cwd, "tools.mjs"), ADD_TOOL.replace('"add"', '"sum"'));
  expect(await callpen(cwd, ["serve", "--port", "0", ...args, ...replay])).toMatchObject({
    code: OWN_FAILURE,
    stderr: expect.stringContaining("The tool add is now called sum."),
  });
});

test.each([
  [{ onlyNew: true, replay: "t.json" }, "--only-new goes with --record"],
  [{ checkTools: true }, "--check-tools goes with --replay"],
  [{ record: "t.json" }, "cassette.mask.key: CALLPEN_TEST_UNSET is not set"],
])("the flags %j are refused", async (flags, message) => {
  const config = configSchema(".").parse({ cassette: { mask: { key: { env: "CALLPEN_TEST_UNSET" } } } });
  await expect(openModelAndTools(config, flags, () => {})).rejects.toThrow(message);
});

test.each([
  [{ normalize: ["(a"] }, "Unterminated group"],
  [{ mask: { key: { env: "A", pattern: "b" } } }, "needs env or pattern"],
])("the section %j is refused", (section, message) => {
  expect(() => cassetteSection.parse(section)).toThrow(message);
});
