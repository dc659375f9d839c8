// Turns a tool's schema into the check that its input must pass. A JSON Schema is compiled by its first check.

import { Ajv2020, type ErrorObject, type ValidateFunction } from "ajv/dist/2020.js";
import { LRUCache } from "lru-cache";
import { z } from "zod";
import { describeIssues } from "../core/errors.ts";
import { isObject } from "../core/json.ts";
import { jsonPieces } from "../core/json-writer.ts";
import { type JsonSchema, normalize, subschemasOf } from "./json-schema.ts";
import { AJV_OPTIONS, checkKeywords, stepsPerByte } from "./keywords.ts";
import { type Pattern, readPattern } from "./patterns.ts";

/** Reading takes time in proportion, on the event loop. The largest schemas of real tools are a tenth of this. */
const MAX_SCHEMA_CHARS = 256 * 1024;
/** Clients send the same tools with every request. */
const CACHED_CHARS = 8 * 1024 * 1024;
// Below these, compiling and checking take some tens of milliseconds at worst.
const QUICK_SCHEMA_CHARS = 2048;
const QUICK_STEPS = 200_000;
// V8 cannot be stopped while it compiles a function or a pattern. Below these, it is soon done.
const STOPPABLE_SCHEMA_CHARS = 32 * 1024;
const STOPPABLE_PATTERN_CHARS = 400;

export type Checked = { value: unknown } | { fault: string };

/** A JSON Schema as another thread needs it. */
export interface Portable {
  json: string;
  patterns: Map<string, Pattern>;
  /** Whether a deadline on the event loop would stop its check in good time. */
  isStoppable: boolean;
}

export interface InputCheck {
  /** What the model is shown. */
  schema: JsonSchema;
  /** The patterns that could not be read, and so are not in `schema`. */
  skipped: string[];
  /** A zod schema has none, since it may hold the user's functions. */
  portable?: Portable;
  /** Whether the check of an input of this size is sure to be short. */
  isQuick(inputBytes: number): boolean;
  check(input: Record<string, unknown>): Checked | Promise<Checked>;
}

const cache = new LRUCache<string, InputCheck>({ maxSize: CACHED_CHARS, sizeCalculation: (_check, key) => key.length });

/** Throws if the schema is too long to be read. */
export function schemaText(schema: JsonSchema): string {
  let text = "";
  for (const piece of jsonPieces(schema)) {
    text += piece;
    if (text.length > MAX_SCHEMA_CHARS) throw new Error(`it is longer than ${MAX_SCHEMA_CHARS} characters`);
  }
  return text;
}

export function checkByJsonSchema(given: JsonSchema, options: { allowCycles: boolean }): InputCheck {
  const key = `${options.allowCycles} ${schemaText(given)}`;
  const check = cache.get(key) ?? readJsonSchema(given, options);
  cache.set(key, check);
  return check;
}

export function checkByZod(type: z.core.$ZodType): InputCheck {
  const schema = jsonSchemaOf(type, "input");
  const steps = stepsPerByte(schema);
  type Result = Awaited<ReturnType<(typeof type)["~standard"]["validate"]>>;
  const read = (result: Result): Checked => (result.issues ? { fault: describeIssues(result.issues) } : result);
  return {
    schema,
    skipped: [],
    isQuick: (inputBytes) => steps * inputBytes <= QUICK_STEPS,
    check(input) {
      const result = type["~standard"].validate(input);
      return result instanceof Promise ? result.then(read) : read(result);
    },
  };
}

export function isZod(schema: unknown): schema is z.core.$ZodType {
  return isObject(schema) && "_zod" in schema;
}

export function jsonSchemaOf(type: z.core.$ZodType, io: "input" | "output"): JsonSchema {
  return normalize(z.toJSONSchema(type, { io, unrepresentable: "any" })) as JsonSchema;
}

function readJsonSchema(given: JsonSchema, options: { allowCycles: boolean }): InputCheck {
  const skipped: string[] = [];
  const schema = normalize(given, skipped) as JsonSchema;
  const patterns = new Map<string, Pattern>();
  for (const each of subschemasOf(schema, options)) {
    checkKeywords(each);
    if (each.pattern === undefined && each.patternProperties === undefined) continue;
    for (const text of [each.pattern, ...Object.keys(each.patternProperties ?? {})]) {
      if (typeof text !== "string" || patterns.has(text)) continue;
      const pattern = readPattern(text);
      // A `$ref` may lead to a place that `normalize` does not know as a schema. The empty pattern matches anything.
      if (!pattern) skipped.push(text);
      patterns.set(text, pattern ?? ["", ""]);
    }
  }
  const json = JSON.stringify(schema);
  const isStoppable =
    json.length <= STOPPABLE_SCHEMA_CHARS &&
    [...patterns.keys()].every(({ length }) => length <= STOPPABLE_PATTERN_CHARS);
  const steps = stepsPerByte(schema);
  let validate: ValidateFunction | undefined;
  return {
    schema,
    skipped,
    portable: { json, patterns, isStoppable },
    isQuick: (inputBytes) =>
      (validate !== undefined || json.length <= QUICK_SCHEMA_CHARS) && steps * inputBytes <= QUICK_STEPS,
    check(input) {
      validate ??= compile(schema, patterns);
      return validate(input) ? { value: input } : { fault: describeErrors(validate.errors ?? []) };
    },
  };
}

function compile(schema: JsonSchema, patterns: Map<string, Pattern>): ValidateFunction {
  const regExp = Object.assign((text: string) => new RegExp(...(patterns.get(text) as Pattern)), { code: "regExp" });
  // An instance for each schema, so that no client's definitions meet another's.
  return new Ajv2020({ ...AJV_OPTIONS, code: { optimize: false, regExp } }).compile(schema);
}

export function describeErrors(errors: ErrorObject[]): string {
  const issues = errors.slice(0, 3).map(({ instancePath, message = "is invalid", params }) => {
    const detail = params.additionalProperty ?? params.allowedValues ?? params.allowedValue;
    return {
      path: instancePath.split("/").slice(1),
      message: detail === undefined ? message : `${message} (${JSON.stringify(detail)})`,
    };
  });
  return describeIssues(issues);
}
