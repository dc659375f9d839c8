// In steps of a few bytes, so that small values are cut in every place where large ones are.
import fc from "fast-check";
import { expect, test } from "vitest";
import { JsonReader } from "../../orchestrator/core/json-reader.ts";
import { jsonPieces } from "../../orchestrator/core/json-writer.ts";
import { parsePaced, stringifyPaced } from "../../orchestrator/core/paced-json.ts";
import { resultText } from "../../orchestrator/gate/result-text.ts";
import { parseExactly } from "../../protocol/exact-json.ts";

const OPTIONS = { seed: 1, numRuns: 1500 };
const text = fc.string({ unit: fc.constantFrom(...'a"\\,:[]{} \né漢😀\uFEFF\0u', "\ud800"), maxLength: 20 });
const key = fc.oneof(text, fc.constantFrom("__proto__", "1", "0", "toJSON"));
const { value } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 4 },
    fc.oneof(text, fc.integer(), fc.constantFrom(null, true, -1.5e30)),
    fc.array(tie("value"), { maxLength: 5 }),
    fc.array(fc.tuple(key, tie("value")), { maxLength: 5 }).map(Object.fromEntries),
  ),
}));
const json = fc.tuple(value, fc.nat(1)).map(([each, indent]) => JSON.stringify(each, null, indent));

function read(source, stepBytes) {
  const steps = new JsonReader(Buffer.from(source), { stepBytes }).steps();
  for (;;) {
    const step = steps.next();
    if (step.done) return step.value;
  }
}

function outcome(parse) {
  try {
    return JSON.stringify(parse());
  } catch (error) {
    return error.name;
  }
}

function expectSameAsNative(source, stepBytes) {
  expect(outcome(() => read(source, stepBytes))).toBe(outcome(() => JSON.parse(source)));
}

test("a text is read as JSON.parse reads it, wherever it is cut", () => {
  fc.assert(fc.property(json, fc.integer({ min: 1, max: 30 }), expectSameAsNative), OPTIONS);
});

test("a damaged text is refused exactly if JSON.parse refuses it", () => {
  const damage = fc.constantFrom("", ...'"\\,:[]{} 1');
  const damaged = fc
    .tuple(json, fc.nat(), fc.nat(1), damage)
    .map(([whole, at, cut, added]) => [...whole].toSpliced(at % whole.length, cut, added).join(""));
  fc.assert(fc.property(damaged, fc.integer({ min: 1, max: 30 }), expectSameAsNative), OPTIONS);
});

test.each(['{"a":[1,2],"b":0,"a":[3,4]}', "[[1,2],]", "[,[1,2]]", "[      ]", "[[1,2][3,4]]", "[1,2] [3,4]", ""])(
  "%j is read as JSON.parse reads it",
  (source) => {
    for (const stepBytes of [1, 2, 3, 5]) expectSameAsNative(source, stepBytes);
  },
);

test("a value is written as JSON.stringify writes it, wherever it is cut", () => {
  const others = {
    gone: undefined,
    date: new Date(0),
    list: [undefined, () => {}],
    exact: parseExactly(`[${2n ** 70n}]`),
  };
  const property = fc.property(value, fc.integer({ min: 32, max: 300 }), (each, most) => {
    const whole = { each, ...others, long: `a${"😀".repeat(200)}` };
    expect([...jsonPieces(whole, undefined, most)].join("")).toBe(JSON.stringify(whole));
  });
  fc.assert(property, { ...OPTIONS, numRuns: 500 });
});

test("a large value comes in many pieces, none of them long", async () => {
  const large = { rows: Array.from({ length: 50_000 }, (_, n) => ({ n })), text: "é".repeat(1e6) };
  const parsed = [];
  const parse = (piece) => {
    parsed.push(piece);
    return JSON.parse(piece);
  };
  const source = await stringifyPaced(large);
  expect(JSON.stringify(await parsePaced(Buffer.from(source), { parse }))).toBe(JSON.stringify(large));
  for (const pieces of [parsed, [...jsonPieces(large)]]) {
    expect(Math.max(...pieces.map(({ length }) => length))).toBeLessThan(300_000);
  }
});

test("a large result keeps its bytes and its bigints, and a circular one is an error", async () => {
  const rows = Array.from({ length: 10_000 }, () => ({ id: 1n, data: Buffer.from("hi") }));
  expect(await resultText({ rows })).toBe(`{"rows":[${rows.map(() => '{"id":1,"data":"aGk="}')}]}`);
  const circle = { rows: [] };
  circle.rows.push(circle);
  await expect(resultText(circle)).rejects.toThrow("circular");
});
