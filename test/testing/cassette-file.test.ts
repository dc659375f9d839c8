import { linkSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { recordCassette, replayCassette, scriptedUpstream } from "../../orchestrator/testing/index.ts";
import { CODE_TOOL, clientTool, directTool, refusalOf } from "../support/messages-client.ts";
import { answerOf, cassettePath, chatOn } from "./flow.ts";

/** Never record it, or cassette-v2.json, again: they stand for the cassettes in users' repositories. */
const VERSION_1 = join(import.meta.dirname, "cassette-v1.json");
const text = readFileSync(VERSION_1, "utf8");
const changed = (fields: object) => JSON.stringify({ ...JSON.parse(text), ...fields });

test("a cassette of version 1 replays", async () => {
  const cassette = await replayCassette(VERSION_1);
  const chat = await chatOn(cassette, {
    system: "Be brief.",
    tools: [CODE_TOOL, clientTool("lookup"), directTool("ask")],
  });
  expect((await refusalOf(chat.say("Price two pens."))).status).toBe(529);
  await chat.say("Price two pens.");
  await chat.answer(() => "in stock");
  expect((await chat.answer(() => "yes")).content.at(-1).text).toBe("Two pens cost 6.");
  await cassette.close();
});

test("a cassette of version 2 replays, with its masks and without its optional exchange", async () => {
  const mask = { key: "dummy-other", card: /4\d{15}/ };
  const cassette = await replayCassette(join(import.meta.dirname, "cassette-v2.json"), { mask });
  const chat = await chatOn(cassette, { tools: [CODE_TOOL, clientTool("lookup")] });
  expect(await answerOf(chat.say("Charge 4000000000000010."))).toBe('{"card":4000000000000010,"key":"dummy-other"}');
  await cassette.close();
});

test.each([
  ["newer", changed({ version: 3, extra: true }), /newer callpen: it has version 3, and this callpen reads up to 2/],
  ["cut short", text.slice(0, 500), /is damaged: .*JSON/],
  ["empty", "", /is damaged/],
  ["without a call's outcome", changed({ calls: [{ tool: "t", input: {} }] }), /is damaged: calls.0.outcome/],
  ["without a reply", changed({ exchanges: [{ route: "messages", messages: [] }] }), /exchanges.0: has no reply/],
  ["out of order", changed({ exchanges: JSON.parse(text).exchanges.toReversed() }), /does not come before it/],
  ["another program's", '{"http_interactions": []}', /is not a callpen cassette/],
])("a cassette that is %s gives an error with its path and the cause", async (_name, content, message) => {
  const path = cassettePath();
  writeFileSync(path, content);
  const error = await replayCassette(path).catch((thrown) => thrown);
  expect(error.message).toMatch(message);
  expect(error.message).toContain(path);
});

test("the old cassette stays whole until a recording with traffic replaces it", async () => {
  const path = cassettePath();
  writeFileSync(path, text);
  linkSync(path, `${path}.link`);
  const cassette = await recordCassette(path, { upstream: scriptedUpstream(["Hi."]) });
  await cassette.close();
  await (await chatOn(cassette)).say();
  expect(readFileSync(path, "utf8")).toBe(text);
  await cassette.close();
  expect(readFileSync(path, "utf8")).toContain("Hi.");
  // A write in place would show through the link.
  expect(readFileSync(`${path}.link`, "utf8")).toBe(text);
  expect(readdirSync(dirname(path))).toEqual(["flow.json", "flow.json.link"]);
});

test("a path that cannot be written fails at the start, or else the recording is kept beside it", async () => {
  const path = cassettePath();
  writeFileSync(`${path}.file`, "");
  await expect(recordCassette(`${path}.file/flow.json`, {})).rejects.toThrow(/Cannot write the cassette/);
  const cassette = await recordCassette(path, { upstream: scriptedUpstream(["Hi."]) });
  await (await chatOn(cassette)).say();
  mkdirSync(path);
  const { message } = await cassette.close().catch((thrown) => thrown);
  expect(readFileSync(/is in (\S+),/.exec(message)[1], "utf8")).toContain("Hi.");
});
