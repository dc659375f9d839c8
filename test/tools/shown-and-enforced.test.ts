import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { connectMcp } from "../../orchestrator/index.ts";
import { catalogueOf } from "../support/engine.ts";
import { RUNS_SLOW } from "../support/slow.ts";
import { readSignature } from "./read-signature.ts";

function toolWith(input) {
  const catalogue = catalogueOf({ name: "f", description: "", input, run() {} });
  return { shown: catalogue.signatures(), passes: (value) => "value" in catalogue.get("f").input.check(value) };
}

const KEYS = ["a", "b"];
const scalar = fc.constantFrom(null, true, 0, 1, 2, 3, 1.5, "", "x", "long");
const dictOf = (values) => fc.dictionary(fc.constantFrom(...KEYS), values, { noNullPrototype: true });
const some = (required, optional) => fc.record({ ...required, ...optional }, { requiredKeys: Object.keys(required) });
const small = fc.integer({ min: 1, max: 2 });
const few = (each) => fc.array(each, { minLength: 1, maxLength: 2 });

function valueTo(depth) {
  if (depth === 0) return scalar;
  const inner = valueTo(depth - 1);
  return fc.oneof(scalar, scalar, fc.array(inner, { maxLength: 2 }), dictOf(inner));
}

/** `shared` is what a `$ref` may stand for. */
function schemasTo(depth, shared) {
  const type = (...names) => ({ type: fc.constantFrom(...names) });
  const leaf = fc.oneof(
    some(type("integer", "number", ["number", "null"]), { minimum: small, exclusiveMaximum: small, default: scalar }),
    some(type("integer"), { multipleOf: small }),
    some(type("string", ["string", "integer"]), { maxLength: small, default: scalar, nullable: fc.boolean() }),
    some({ enum: few(scalar) }, { ...type("string", "number"), default: scalar }),
    fc.constantFrom({}, { type: "null" }, { type: "boolean" }, ...shared),
  );
  if (depth === 0) return { any: leaf };
  const inner = schemasTo(depth - 1, shared).any;
  const keys = { properties: dictOf(inner), required: fc.subarray(KEYS) };
  const part = some(type("object"), keys);
  const object = fc.oneof(
    some(type("object"), { ...keys, additionalProperties: fc.oneof(fc.boolean(), inner), maxProperties: small }),
    ...["allOf", "anyOf", "oneOf"].map((keyword) => some({ ...type("object"), [keyword]: few(part) }, keys)),
    ...shared.map(({ $ref }) => some({ ...type("object"), $ref: fc.constant($ref) }, keys)),
  );
  const list = some(type("array"), { items: inner, minItems: small });
  const combined = ["allOf", "anyOf", "oneOf"].map((keyword) => some({ [keyword]: few(inner) }, {}));
  return { object, any: fc.oneof(leaf, leaf, object, list, fc.oneof(...combined)) };
}

test("an input passes the check if, and only if, it fits the signature", () => {
  const schemas = fc
    .tuple(schemasTo(3, [{ $ref: "#/$defs/shared" }]).object, schemasTo(1, []).object)
    .map(([root, shared]) => JSON.parse(JSON.stringify({ ...root, $defs: { shared } })));
  const inputs = fc.sample(dictOf(valueTo(2)), { seed: 1, numRuns: 300 });
  const seen = { fitting: 0, refused: 0 };
  const property = fc.property(schemas, (schema) => {
    const { shown, passes } = toolWith(schema);
    const [strict, lenient] = [readSignature(shown, true), readSignature(shown, false)];
    // That rule is in words, which the reader does not follow.
    const isExact = !shown.includes("only one alternative");
    for (const input of inputs) {
      const [fits, passed] = [strict.fits(input), passes(input)];
      if (passed ? !lenient.fits(input) : fits && isExact)
        throw new Error(`${shown}\n${JSON.stringify(input)}: ${passed}`);
      seen.fitting += Number(fits);
      seen.refused += Number(!passed);
    }
  });
  const numRuns = RUNS_SLOW ? 300 : 60;
  fc.assert(property, { seed: 1, numRuns });
  expect(Math.min(seen.fitting, seen.refused)).toBeGreaterThan(17 * numRuns);
});

test.for([
  [{ type: "string", default: null }, "c: str = ..."],
  [{ type: ["string", "null"], default: null }, "c: str | None = None"],
  [{ type: "integer", default: "10" }, "c: int = ..."],
  [{ type: "integer", minimum: 1, default: 0 }, "c: int = ..."],
  [{ enum: ["on"], default: "" }, 'c: Literal["on"] = ...'],
])("a default is offered only if it may be passed: %j", ([c, parameter]) => {
  const { shown, passes } = toolWith({ properties: { c } });
  expect(shown).toContain(`(*, ${parameter})`);
  expect("c" in readSignature(shown, true).defaults).toBe(passes({ c: c.default }));
});

test("a model of pydantic's is shown with all that is enforced", () => {
  const { shown, passes } = toolWith(JSON.parse(readFileSync(new URL("pydantic-order.json", import.meta.url), "utf8")));
  expect(shown).toMatchInlineSnapshot(`
    "async def f(*, payment: {"kind": Literal["card"], "last4": Annotated[str, "pattern ^\\\\d{4}$"]} | {"kind": Literal["invoice"], "days"?: Annotated[int, "maximum 90, exclusiveMinimum 0"]}, priority: Literal["low", "high"] = "low", note: str | None = None, coupon: str = ..., tags: list[Annotated[str, "minLength 2"]] = [], at: tuple[float, float] | None = None, counts: dict[str, Annotated[int, "minimum 1"]] = {}, part: {"sku": str, "parts"?: list[Part]} | None = None) -> str:
      """payment: (only one alternative may fit)
      payment.days: Until it is due (30 if left out)
      note: For the driver (maxLength 20)
      tags: (uniqueItems)
      at: (minItems 2, maxItems 2)
      part: A part, which may be made of others.
      part.parts: ([] if left out)
      Part: A part, which may be made of others.
      Part.parts: ([] if left out)
      Part = {"sku": str, "parts"?: list[Part]}""""
  `);
  const payment = { kind: "card", last4: "1234" };
  expect(passes({ payment, note: null, tags: ["ab"], part: { sku: "a", parts: [{ sku: "b" }] } })).toBe(true);
  const faults = [{ coupon: null }, { tags: ["a"] }, { counts: { a: 0 } }, { part: { sku: "a", parts: [{}] } }];
  expect(faults.filter((fault) => passes({ payment, ...fault }))).toEqual([]);
});

test("so is a schema of zod's", () => {
  const input = z
    .object({
      at: z.iso.datetime(),
      id: z.string().startsWith("ord_"),
      price: z.number().positive().multipleOf(0.01).nullable(),
      to: z.array(z.email().describe("A colleague")).max(3),
      both: z.intersection(z.object({ a: z.int() }), z.object({ b: z.boolean().default(true) })),
      row: z.tuple([z.string()], z.number()),
    })
    .catchall(z.number());
  expect(toolWith(input).shown).toMatchInlineSnapshot(`
    "async def f(*, at: str, id: str, price: float | None, to: list[Annotated[str, "format email"]], both: {"a": int, "b"?: bool}, row: tuple[str, *tuple[float, ...]], **others: float) -> str:
      """at: (format date-time, ending in Z)
      id: (format starts_with, pattern ^ord_.*)
      price: (exclusiveMinimum 0, multipleOf 0.01)
      to: (maxItems 3)
      to[]: A colleague
      both.b: (True if left out)
      row: (minItems 1)""""
  `);
});

/** An input with every field, and then the same with each of its parts left out or replaced. */
function inputsFor({ type, enum: choices, properties = {}, items }) {
  const others = [null, 1, "x", [], {}];
  if (type === "array") return [...inputsFor(items).map((item) => [item]), ...others];
  if (type !== "object") return [choices?.[0] ?? { string: "x", boolean: true }[type] ?? 1, ...others];
  const fields = Object.entries(properties).map(([name, schema]) => [name, inputsFor(schema)]);
  const whole = Object.fromEntries(fields.map(([name, [first]]) => [name, first]));
  const changed = fields.flatMap(([name, values]) =>
    [undefined, ...values].map((each) => ({ ...whole, [name]: each })),
  );
  return JSON.parse(JSON.stringify([whole, ...changed]));
}

test("the tools of the MCP project's own servers take what their signatures show", async () => {
  const pathOf = (relative) => fileURLToPath(new URL(relative, import.meta.url));
  const server = (name, ...args) => ({
    command: process.execPath,
    args: [pathOf(`../../node_modules/@modelcontextprotocol/server-${name}/dist/index.js`), ...args],
  });
  const mcp = await connectMcp({ mcpServers: { files: server("filesystem", pathOf(".")), memory: server("memory") } });
  onTestFinished(() => mcp.close());
  expect(mcp.tools.length).toBeGreaterThan(15);
  for (const { input } of mcp.tools) {
    const { shown, passes } = toolWith(input);
    const inputs = inputsFor(input);
    expect(passes(inputs[0]), shown).toBe(true);
    expect(inputs.filter(readSignature(shown, true).fits), shown).toEqual(inputs.filter(passes));
  }
});

test("a rule that Python has no type for is shown as the schema has it", () => {
  const { shown } = toolWith({
    properties: { card: { type: "string", not: { $ref: "#/$defs/Blocked" } }, cvc: { type: "string" } },
    dependentRequired: { card: ["cvc"] },
    $defs: { Blocked: { enum: ["0000"] } },
  });
  expect(shown).toContain('(dependentRequired {"card":["cvc"]})');
  expect(shown).toMatch(/card: \(not \{"\$ref":"Blocked"\}\).*Blocked = Literal\["0000"\]/s);
});

test("types, limits and descriptions are shown at any depth", () => {
  let schema = { type: "integer", maximum: 7, description: "Deep down" };
  for (let level = 0; level < 30; level++) schema = { type: "object", properties: { a: schema }, required: ["a"] };
  const { shown } = toolWith(schema);
  expect(shown).toContain('{"a": int}');
  expect(shown).toContain(`${"a.".repeat(29)}a: Deep down (maximum 7)`);
});
