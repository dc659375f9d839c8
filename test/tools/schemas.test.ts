import { expect, test } from "vitest";
import { z } from "zod";
import { limitsSchema } from "../../orchestrator/core/limits.ts";
import { silentLogger } from "../../orchestrator/core/logger.ts";
import { Gate } from "../../orchestrator/gate/gate.ts";
import { Overseer } from "../../orchestrator/gate/overseer.ts";
import { Policy } from "../../orchestrator/gate/policy.ts";
import type { Tool } from "../../orchestrator/tools/define.ts";
import { checkByJsonSchema } from "../../orchestrator/tools/input-check.ts";
import { catalogueOf } from "../support/engine.ts";
import { recordLogs } from "../support/logs.ts";
import { echo } from "../support/tools.ts";

/** One run's gate. A call gives the text that the code would get, or what would be raised in it. */
function gateFor(input: Tool["input"], logger = silentLogger, run = echo.run) {
  const context = { limits: limitsSchema.parse({}), logger: silentLogger };
  const overseer = new Overseer(
    { policy: new Policy(), hooks: {} },
    { tenant: "t", runId: "r", containerId: "c" },
    context,
  );
  const gate = new Gate(catalogueOf({ ...echo, input, run }), overseer, context.limits, logger);
  return async (value: Record<string, unknown>) => {
    const admission = gate.admit({ id: 1, name: "echo", input: value });
    const call = {
      id: 1,
      record: { name: "echo", input: value },
      admission,
      closed: false,
      context: () => ({ signal: new AbortController().signal }),
    };
    const verdict = admission.kind === "admission" ? await gate.pass(admission, call) : admission;
    return verdict.kind === "refusal"
      ? `${verdict.raises}: ${verdict.message}`
      : verdict.kind === "reply" && verdict.text;
  };
}

const DRAFT_07 = { $schema: "http://json-schema.org/draft-07/schema#", $id: "https://schemas.invalid/tool" };
const DRAFT_2020 = { $schema: "https://json-schema.org/draft/2020-12/schema" };
const withA = (a: object, rest = {}) => ({ type: "object", properties: { a }, ...rest });

test.each([
  ["a draft-07 tuple", withA({ items: [{ type: "string" }], additionalItems: false }, DRAFT_07), ["x"], ["x", 1]],
  [
    "draft-07 definitions",
    withA({ $ref: "#/definitions/n" }, { ...DRAFT_07, definitions: { n: { minimum: 1 } } }),
    1,
    0,
  ],
  ["a 2020-12 tuple", withA({ prefixItems: [{ type: "string" }], items: false }, DRAFT_2020), ["x"], [1]],
  ["null for absent keywords", withA({ type: "string", enum: null, pattern: null }, { required: null }), "x", 1],
  ["a const of null", withA({ const: null }), null, 0],
  ["OpenAPI's nullable", withA({ type: "string", nullable: true }), null, 1],
  ["a property named like a keyword", withA({ properties: { id: { type: "integer" } } }), { id: 1 }, { id: "1" }],
  ["a required name that objects inherit", withA({ required: ["constructor"] }), { constructor: 1 }, {}],
  ["a pattern written for Python", withA({ pattern: "^a\\-b$" }), "a-b", "ab"],
  ["cents", withA({ multipleOf: 0.01 }), 19.99, 0.001],
  ["unknown keywords and formats", withA({ type: "string", format: "ticket", "x-order": 1 }), "x", 1],
  ["recursion", withA({ type: "array", items: { $ref: "#/properties/a" } }), [[[]]], [[1]]],
  ["a zod schema", z.object({ a: z.email() }), "a@b.example", "nobody"],
  ["an async zod refinement", z.object({ a: z.number().refine(async (n) => n > 0) }), 1, 0],
])("%s is enforced", async (_name, schema, good, bad) => {
  const call = gateFor(schema);
  expect(await call({ a: good })).toBe(JSON.stringify({ a: good }));
  expect(await call({ a: bad })).toMatch(/^ValueError: Invalid input for echo: a\b/);
});

test("a handler gets zod's output", async () => {
  expect(await gateFor(z.object({ a: z.string().trim(), b: z.int().default(5) }))({ a: " x " })).toBe(
    '{"a":"x","b":5}',
  );
});

test("a refusal lists what would have been allowed", async () => {
  expect(await gateFor(withA({ enum: ["on", "off"] }))({ a: "up" })).toContain('["on","off"]');
});

test.each([
  ["a JSON Schema", withA({ pattern: "^(a+)+$" })],
  ["a zod schema", z.object({ a: z.string().regex(/^(a+)+$/) })],
])("a backtracking pattern in %s is cut short, and harms no other run", async (_name, schema) => {
  expect(await gateFor(schema)({ a: `${"a".repeat(64)}!` })).toContain("a pattern may be backtracking");
  expect(await gateFor(schema)({ a: "aaa" })).toBe('{"a":"aaa"}');
});

test("a circular $ref is refused where cycles are not allowed", () => {
  expect(() => checkByJsonSchema(withA({ $ref: "#" }), { allowCycles: false })).toThrow("Circular $ref detected");
});

test.for([
  ["^(?P<y>\\d{2})-(?P=y)$", "26-26", "26-27"],
  ["(?i)^abc$", "ABC", "abd"],
  ["\\Aa\\-\\\\Z\\Z", "a-\\Z", "a-\\Z!"],
  ["^a{,2}$", "aa", "aaa"],
  ["^[[:alpha:]_][[:digit:]]+$", "a12", "1a]"],
  ["^\\p{L}+\\-$", "é-", "p{L}-"],
  ["^[\\w-.]+{$", "a-.{", "a b{"],
])("a pattern in another dialect means what it means there: %s", async ([pattern, matching, other]) => {
  const call = gateFor({ type: "object", properties: { text: { type: "string", pattern } } });
  expect([await call({ text: matching }), await call({ text: other })]).toEqual([
    JSON.stringify({ text: matching }),
    expect.stringContaining("must match pattern"),
  ]);
});

test.for([
  [{ pattern: "^a++$" }, "aa"],
  [{ pattern: "^\\h\\p{Alnum}$" }, " a"],
  [{ pattern: "^[a-z&&[^b]]$" }, "a"],
  [{ not: { pattern: "(" } }, "a"],
  [{ oneOf: [{ pattern: "(?x) b" }, { const: "a" }] }, "a"],
  [{ patternProperties: { "(?#any)": { type: "integer" } }, additionalProperties: false }, { b: 1 }],
])("a pattern that cannot be read is skipped, with one warning: %j", async ([schema, a]) => {
  const { logger, lines } = recordLogs();
  const call = gateFor(withA(schema, { required: ["a"] }), logger);
  expect(await call({ a })).toBe(JSON.stringify({ a }));
  expect(await call({})).toContain("must have required property");
  expect(lines).toMatchObject([{ tool: "echo", patterns: [expect.any(String)] }]);
});

test("only a small input, under keywords whose cost is known, is checked without a deadline", () => {
  const isQuick = (a, bytes) => checkByJsonSchema(withA(a), { allowCycles: true }).isQuick(bytes);
  const codes = { items: { oneOf: Array.from({ length: 100 }, (_, n) => ({ const: n })) } };
  expect([isQuick({ type: "string", "x-order": 1 }, 1000), isQuick(codes, 100)]).toEqual([true, true]);
  expect([isQuick(codes, 100_000), isQuick({ unevaluatedItems: false }, 10)]).toEqual([false, false]);
});

test("a check on the thread gives the same verdicts, in the order of the calls", async () => {
  const started = [];
  const schema = withA({ pattern: "^[[:alpha:]]+$" }, { description: "Too long for the event loop. ".repeat(2000) });
  const call = gateFor(schema, silentLogger, ({ a }) => started.push(a));
  const answers = await Promise.all(["x", "1", "y"].map((a) => call({ a })));
  expect(answers).toEqual(["1", expect.stringMatching(/^ValueError: .*a: must match pattern/), "2"]);
  expect(started).toEqual(["x", "y"]);
});

test.each([
  ["a JSON Schema", withA({ allOf: [{ $ref: "#/properties/a" }], type: "string" })],
  ["a zod schema", z.object({ a: z.string().transform((text) => JSON.parse(text)) })],
])("a check of %s that itself fails raises, and is not the tool's result", async (_name, schema) => {
  expect(await gateFor(schema)({ a: "{" })).toMatch(/^RuntimeError: echo was not called, because its input could not/);
});
