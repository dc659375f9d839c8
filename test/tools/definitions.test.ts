import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { resultText } from "../../orchestrator/gate/result-text.ts";
import { aliasesOf, isIdentifier } from "../../orchestrator/tools/aliases.ts";
import { defineTool } from "../../orchestrator/tools/define.ts";
import { catalogueOf } from "../support/engine.ts";
import { echo } from "../support/tools.ts";

describe("a definition", () => {
  test.each([
    ["a name with a space", { name: "a b" }, "name: must match"],
    ["no description", { description: undefined }, "description"],
    ["no handler", { run: undefined }, "run: must be a function"],
    ["a key of another library", { input_schema: {} }, '"input_schema"'],
    ["input that is no schema", { input: "object" }, "input: must be a zod 4 schema or a JSON Schema"],
    ["another library's schema", { input: { "~standard": { vendor: "other" } } }, "must be a zod 4 schema"],
    ["a bare zod shape", { input: { a: z.string() } }, "wrap it in z.object()"],
    ["input that is not an object", { input: z.string() }, 'must describe an object, not "string"'],
    ["an unknown type", { input: { properties: { a: { type: "text" } } } }, "text"],
    ["a keyword of the wrong type", { input: { properties: { a: { required: true } } } }, "required must be of type"],
    ["an empty enum", { input: { properties: { a: { enum: [] } } } }, "enum must not be empty"],
    ["a remote $ref", { input: { $ref: "https://schemas.invalid/a.json" } }, "does not point into the schema itself"],
    ["a dangling $ref", { input: { properties: { a: { $ref: "#/$defs/a" } } } }, "points to nothing"],
    ["a huge schema", { input: { description: "x".repeat(300_000) } }, "longer than"],
  ])("with %s is refused, naming the tool and the fault", (_name, change, words) => {
    const define = () => defineTool({ ...echo, ...change } as never);
    expect(define).toThrow(
      expect.objectContaining({ code: "invalid_tool", message: expect.stringMatching(/^Tool "/) }),
    );
    expect(define).toThrow(words);
  });

  test("may have a JSON Schema that zod wrote", () => {
    const tool = defineTool({ ...echo, input: z.toJSONSchema(z.object({ a: z.string() })) });
    expect(catalogueOf(tool).signatures()).toContain("echo(*, a: str)");
  });
});

describe("aliases", () => {
  test.each([
    ["get-user", "get_user"],
    ["class", "class_"],
    ["2fa", "_2fa"],
    ["len", "len_"],
    ["json", "json_"],
    ["ValueError", "ValueError_"],
    ["__builtins__", "__builtins___"],
    ["match", "match"],
  ])("%s is spelled %s", (name, alias) => {
    expect(aliasesOf([name]).get(name)).toBe(alias);
  });

  test("are distinct identifiers, whatever the order of the tools", () => {
    const names = fc.uniqueArray(fc.stringMatching(/^(?:if|id|a|2|_|-){1,3}$/), { maxLength: 30, size: "max" });
    const property = fc.property(names, (given) => {
      const aliases = aliasesOf(given);
      expect(new Set([...aliases.values()].filter(isIdentifier)).size).toBe(given.length);
      expect(aliasesOf(given.toReversed())).toEqual(aliases);
    });
    fc.assert(property, { seed: 1, numRuns: 200 });
  });
});

describe("a handler's result", () => {
  test.each([
    ["a string", '"as it is"', '"as it is"'],
    ["nothing", undefined, "null"],
    ["a bigint", { n: -(2n ** 70n) }, '{"n":-1180591620717411303424}'],
    ["a Map of Sets", new Map([["a", new Set([1])]]), '{"a":[1]}'],
    ["a Date", new Date(0), '"1970-01-01T00:00:00.000Z"'],
    [
      "bytes inside JSON",
      { a: [Buffer.from("hi")], b: Uint8Array.of(255), c: new ArrayBuffer(1) },
      '{"a":["aGk="],"b":"/w==","c":"AA=="}',
    ],
    ["a typed array of numbers", Float32Array.of(0.5), "[0.5]"],
    ["an Error", [new RangeError("no")], '[{"name":"RangeError","message":"no"}]'],
  ])("that is %s loses nothing", async (_name, result, text) => {
    expect(await resultText(result)).toBe(text);
  });

  test.each([
    ["Promise", Promise.resolve(1)],
    ["Blob", new Blob(["a"])],
    ["Response", new Response("a")],
    ["ReadableStream", new Blob(["a"]).stream()],
    ["generator", (function* () {})()],
  ])("that holds a %s is an error, not {}", async (kind, value) => {
    await expect(resultText({ value })).rejects.toThrow(`cannot carry the ${kind} `);
  });

  test("with a number that JSON lacks is an error, not null", async () => {
    await expect(resultText({ mean: Number.NaN })).rejects.toThrow("JSON has no NaN");
  });
});
