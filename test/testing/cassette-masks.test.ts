import { readFileSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { Masks } from "../../orchestrator/testing/cassette/masks.ts";
import { replayCassette, scriptedUpstream } from "../../orchestrator/testing/index.ts";
import { eventsOfReply } from "../../protocol/events.ts";
import { parseExactly } from "../../protocol/exact-json.ts";
import { CODE_TOOL, clientTool, directTool, refusalOf } from "../support/messages-client.ts";
import { calls, modelServer, replyOf, runs, says, writeEvents } from "../support/messages-server.ts";
import { py } from "../support/python.ts";
import { echo, tool } from "../support/tools.ts";
import { answerOf, callOn, chatOn, recorded } from "./flow.ts";

const EMAIL = /[\w.]+@\w+\.example/;

/** Every character is a delta of its own. */
const inPieces = (content) => (response) => {
  const events = [...eventsOfReply(replyOf(content))].flatMap((event) => {
    const field = ["text", "partial_json"].find((name) => event.delta?.[name]);
    return field
      ? [...event.delta[field]].map((one) => ({ ...event, delta: { ...event.delta, [field]: one } }))
      : event;
  });
  writeEvents(response, events).end();
};

test("a value is nowhere in the file, and a replay gives back the one that it is given", async () => {
  const model = await modelServer([
    inPieces([runs('print(json.dumps(await login(key="dummy-sécret")))')]),
    inPieces([says("It is dummy-sécret.")]),
  ]);
  const login = tool("login", ({ key }) => ({
    session: JSON.stringify({ key }),
    url: `/?k=${encodeURIComponent(key)}`,
  }));
  const flow = async (cassette) => answerOf((await chatOn(cassette, { stream: true })).say());
  const { path, result } = await recorded(
    { upstream: model.upstream, tools: [login], mask: { key: "dummy-sécret" } },
    flow,
  );
  expect(result).toBe("It is dummy-sécret.");
  expect(readFileSync(path, "utf8")).not.toMatch(/dummy|cret/);

  for (const key of ["other-clé", undefined]) {
    const cassette = await replayCassette(path, { mask: { key } });
    expect(await flow(cassette)).toBe(`It is ${key ?? "__key_0__"}.`);
    await cassette.close();
  }
});

test("values of a pattern stay distinct, numbers stay numbers, and the application gets its own values back", async () => {
  const code = py`
    cards = json.loads(await cards())
    print(len(set(cards)), "owners")
    for owner, card in cards.items():
        await echo(card=card)
    print(await lookup(email="ann@shop.example"))`;
  const cards = tool("cards", () => ({ "bob@shop.example": 4000000000000002, "eve@shop.example": 4000000000000010 }));
  const mask = { email: EMAIL, card: /\b4\d{15}\b/ };
  const flow = (email) => async (cassette) => {
    const chat = await chatOn(cassette, { tools: [CODE_TOOL, clientTool("lookup")] });
    await chat.say(`I am\n${email}`);
    return answerOf(chat.answer(({ input }) => (input.email === email ? `Found ${email}` : "Nobody")));
  };
  const upstream = scriptedUpstream([{ code }, ({ output }) => output]);
  const { path } = await recorded({ upstream, tools: [cards, echo], mask }, flow("ann@shop.example"));
  expect(readFileSync(path, "utf8")).not.toMatch(/@|40000000/);

  const cassette = await replayCassette(path, { mask, normalize: [/\d{10}/] });
  expect(await flow("zoe@shop.example")(cassette)).toBe("2 owners\nFound zoe@shop.example\n");
  await cassette.close();
});

test("one masked value does not pass for another, and the diff shows neither", async () => {
  const mask = { email: EMAIL };
  const pair = (cassette, from, to) => callOn(cassette, { from: `${from}@shop.example`, to: `${to}@shop.example` });
  const { path } = await recorded({ tools: [echo], mask }, async (cassette) => {
    await pair(cassette, "ann", "bob");
    await pair(cassette, "bob", "ann");
  });
  const cassette = await replayCassette(path, { mask });
  await expect(pair(cassette, "ann", "ann")).rejects.toThrow("not in the cassette");
  await pair(cassette, "ann", "bob");
  await expect(pair(cassette, "ann", "bob")).rejects.toThrow("not in the cassette");
  expect(await pair(cassette, "bob", "ann")).toBe('{"from":"bob@shop.example","to":"ann@shop.example"}');
  const { message } = await cassette.close().catch((error) => error);
  expect(message).toContain("__email_");
  expect(message).not.toContain("shop.example");
});

test.each([{}, { account: "1234567890123456789" }])(
  "an integer of 19 digits replays exactly, masks: %o",
  async (mask) => {
    const { upstream } = await modelServer([[calls("pay", parseExactly('{"to":1234567890123456789}'))]]);
    const flow = async (cassette) => {
      const chat = await chatOn(cassette, { tools: [directTool("pay")] });
      return (await chat.client.messages.create(chat.request("Go.")).asResponse()).text();
    };
    const { path } = await recorded({ upstream, mask }, flow);
    expect(readFileSync(path, "utf8").includes("12345")).toBe(!mask.account);
    expect(await flow(await replayCassette(path, { mask }))).toContain('{"to":1234567890123456789}');
  },
);

test("a request's diff has no masked value", async () => {
  const { path } = await recorded({ upstream: scriptedUpstream(["Hi."]) }, async (each) => (await chatOn(each)).say());
  const chat = await chatOn(await replayCassette(path, { mask: { key: "dummy-key" } }));
  expect((await refusalOf(chat.say("Use dummy-key."))).message).toContain("Use __key_0__.");
});

test("any value is found in JSON within JSON, however it is escaped, and the JSON stays valid", () => {
  const asciiOnly = (json) =>
    json.replace(/[^ -~]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
  const writers = [
    JSON.stringify,
    (each) => asciiOnly(JSON.stringify(each)),
    (each) => JSON.stringify(each).replaceAll("/", "\\/"),
  ];
  const text = (unit) => fc.string({ unit: fc.constantFrom(...unit), maxLength: 6 });
  const layers = fc.array(fc.constantFrom(...writers), { maxLength: 4 });
  fc.assert(
    fc.property(text("\"'\\/\nnu0é😀$."), text('"\n é'), layers, (middle, around, layers) => {
      const value = `K${middle}K`;
      const written = layers.reduce((inner, write) => write([inner]), around + value + around);
      const hidden = new Masks({ key: value }, {}).hide(written);
      expect(layers.reduce((outer) => JSON.parse(outer)[0], hidden)).toBe(`${around}__key_0__${around}`);
    }),
    { seed: 1, numRuns: 500 },
  );
});

test.each([
  ["after a line break", { email: EMAIL }, '"Hi\\nann@shop.example"', '"Hi\\n__email_1__"'],
  ["in Python's repr", { key: "it's é" }, String.raw`b'it\'s \xc3\xa9'`, "b'__key_0__'"],
  ["in a query", { key: "a b/c" }, "?k=a+b%2Fc&j=a%20b%2Fc", "?k=__key_0__&j=__key_0__"],
  ["that overlaps another", { one: "abcd", two: "cdef" }, "abcdef", "__one_0____two_0__"],
  [
    "but not in a stand-in",
    { card: /\d{15,16}/ },
    "4000000000000002 900900000000007",
    "900900000000001 900900000000007",
  ],
])("a value is masked %s", (_name, rules, given, hidden) => {
  expect(new Masks(rules, {}).hide(given)).toBe(hidden);
});
