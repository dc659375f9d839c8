import { expect, test } from "vitest";
import { defineTool } from "../../orchestrator/index.ts";
import { recordCassette, replayCassette, scriptedUpstream } from "../../orchestrator/testing/index.ts";
import { CODE_TOOL, clientTool, directTool, refusalOf } from "../support/messages-client.ts";
import { echo } from "../support/tools.ts";
import { answerOf, callOn, cassettePath, chatOn, recorded } from "./flow.ts";

const saying = (fields) => async (cassette) => answerOf((await chatOn(cassette, fields)).say());
const greeted = (fields) => recorded({ upstream: scriptedUpstream(["Hi."]) }, saying(fields));

test("a printed time and one more space fail a replay, unless they are normalized", async () => {
  const code = 'import time\nprint("At", time.time_ns(), "ns: 7 pens")';
  const { path } = await recorded(
    { upstream: scriptedUpstream([{ code }, "Seven."]) },
    saying({ system: "Be brief." }),
  );
  const replay = async (normalize, system = "Be  brief. ") =>
    saying({ system })(await replayCassette(path, { normalize }));
  // The second pattern has spaces, which the first would take if they were applied in turn.
  expect(await replay([/\s+/, /At \d+ ns/])).toBe("Seven.");
  expect(await replay((text) => text.replace(/\s+|\d{19}/g, ""))).toBe("Seven.");
  await expect(replay([/\s+/])).rejects.toThrow(/- +content: At\d+ns:7pens/);
  await expect(replay([/\s+/, /At \d+ ns/], "Be long.")).rejects.toThrow("Belong.");
});

test("an ignored field of a request may differ or be absent, and no other may", async () => {
  const tools = (description) => [CODE_TOOL, clientTool("a", { description }), { ...directTool("b"), description }];
  const { path } = await greeted({ system: "Monday.", temperature: 1, tools: tools("Old.") });
  const replay = async (ignore) =>
    saying({ system: "Friday.", tools: tools("New.") })(await replayCassette(path, { ignore }));
  expect(await replay(["system", "temperature", "tools.description"])).toBe("Hi.");
  await expect(replay(["system", "tools"])).rejects.toThrow(/- +temperature: 1/);
});

test("an ignored field may be absent together with its parent", async () => {
  const { path } = await greeted({});
  const replay = async (ignore) => saying({ output_config: { effort: "low" } })(await replayCassette(path, { ignore }));
  expect(await replay(["output_config.effort"])).toBe("Hi.");
  await expect(replay(["output_config.format"])).rejects.toThrow("effort: low");
});

test.each(["echo.rows.at", "*.rows.at"])("with %s ignored, a call matches by the rest of its input", async (field) => {
  const { path } = await recorded({ tools: [echo] }, (cassette) => callOn(cassette, { rows: [{ at: 1, n: 1 }] }));
  const cassette = await replayCassette(path, { ignore: [field] });
  await expect(callOn(cassette, { rows: [{ at: 1, n: 2 }] })).rejects.toThrow("not in the cassette");
  expect(await callOn(cassette, { rows: [{ at: 2, n: 1 }] })).toBe('{"rows":[{"at":1,"n":1}]}');
});

test("a call that was refused for an ignored field does not stand for the good one", async () => {
  const tools = [{ ...echo, input: { type: "object", properties: { at: { type: "integer" } } } }];
  const flow = async (cassette, at) => [await callOn(cassette, { at: "noon" }), await callOn(cassette, { at })];
  const { path, result } = await recorded({ tools }, (cassette) => flow(cassette, 1));
  expect(result).toEqual([{ fault: "at: must be integer" }, '{"at":1}']);
  expect(await flow(await replayCassette(path, { ignore: ["echo.at"] }), 2)).toEqual(result);
});

const withField = (type) => ({ type: "object", properties: { city: { type } } });
const weather = defineTool({ name: "weather", description: "Today's.", input: withField("string"), run: () => "" });

test.each([
  [[{ ...weather, name: "forecast" }], /The tool weather is now called forecast\.$/],
  [[{ ...weather, input: withField("integer") }], /weather has another input\..*- +type: string\n\+ +type: integer/s],
  [[{ ...weather, description: "Now.", output: {} }], "weather has another description and output."],
  [[], "The tool weather is gone."],
  [[weather, echo], /changed\.\nThe tool echo is new\.$/],
])("today's host tools are held to the recorded ones (%#)", async (tools, message) => {
  const { path } = await recorded({ tools: [weather] }, (cassette) => callOn(cassette, {}));
  await replayCassette(path, { tools: [weather] });
  await expect(replayCassette(path, { tools })).rejects.toThrow(message);
  await replayCassette(path, { tools, ignore: ["tools"] });
});

test.each([clientTool, directTool])(
  "a client's tool that has changed is named, whoever calls it (%#)",
  async (kind) => {
    const { path } = await greeted({ tools: [CODE_TOOL, kind("lookup")] });
    const chat = await chatOn(await replayCassette(path));
    const faultWith = async (tool) =>
      (await refusalOf(chat.send({ ...chat.request("Go."), tools: [CODE_TOOL, tool] }))).message;
    expect(await faultWith({ ...kind("lookup"), name: "find" })).toMatch(/The tool lookup is now called find\.$/);
    expect(await faultWith({ ...kind("lookup"), input_schema: withField("string") })).toContain(
      "has another input_schema",
    );
  },
);

test.each([
  [{ ignore: ["request_id"] }, /ignore.0: is no field of a request.*TOOL.FIELD/],
  [{ ignore: ["messages.content.text"] }, /ignore.0: is part of the messages.*normalize/],
  [{ normalize: ["\\s+"] }, "normalize: must be a list of RegExps or a function"],
  [{ mask: { token: undefined } }, "mask.token: must be a string or a RegExp"],
  [{ mask: { token: "" } }, "mask.token: is empty"],
  [{ mask: { word: /\w{12,}/ } }, /mask.word: would also mask "\w+"/],
  [{ mask: { "my token": "dummy" } }, "mask: its names: must be a letter"],
])("the options %o are refused", async (options, message) => {
  await expect(recordCassette(cassettePath(), options)).rejects.toThrow(message);
});
