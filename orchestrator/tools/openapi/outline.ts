// A large return type, cut down to what a model can afford to read: the names and types of the upper fields. Pure.
import { isObject } from "../../core/json.ts";
import type { JsonSchema } from "../json-schema.ts";
import { listOf } from "../shapes.ts";
import { type Node, nodeOf } from "./document.ts";
import { DEFS } from "./schemas.ts";

/** For each depth, how many fields an outline may have. */
const MAX_FIELDS = [0, 400, 150, 150, 150];
const MAX_STEPS = 2000;
const MAX_CHOICES = 12;

/** The deepest outline that fits. Below it, an object is just a `dict`. */
export function outlineOf(root: JsonSchema): JsonSchema {
  let best: JsonSchema = {};
  for (const [depth, maxFields] of MAX_FIELDS.entries()) {
    const left = { fields: maxFields, steps: MAX_STEPS };
    const outline = cut(root, depth, nodeOf(root.$defs), left);
    if (left.fields < 0 || left.steps < 0) break;
    best = outline;
  }
  return best;
}

function cut(given: unknown, depth: number, definitions: Node, left: { fields: number; steps: number }): Node {
  if (--left.steps < 0 || left.fields < 0) return {};
  const inner = (schema: unknown, itsDepth = depth): Node => cut(schema, itsDepth, definitions, left);
  const { $ref, type, enum: choices, items, properties, required, additionalProperties, allOf, anyOf } = nodeOf(given);
  const target = typeof $ref === "string" ? inner(definitions[$ref.slice(DEFS.length)]) : undefined;
  if (target && !properties && !allOf) return target;
  const outline: Node = {};
  if (type ?? properties) outline.type = type ?? "object";
  if (Array.isArray(choices) && choices.length <= MAX_CHOICES) outline.enum = choices;
  if (items) outline.items = inner(items);
  if (target ?? allOf) outline.allOf = [...(target ? [target] : []), ...listOf(allOf).map((each) => inner(each))];
  if (anyOf) outline.anyOf = listOf(anyOf).map((each) => inner(each));
  if (depth === 0) return outline;
  if (isObject(additionalProperties)) outline.additionalProperties = inner(additionalProperties, depth - 1);
  const fields = Object.entries(nodeOf(properties));
  left.fields -= fields.length;
  if (fields.length > 0)
    outline.properties = Object.fromEntries(fields.map(([key, each]) => [key, inner(each, depth - 1)]));
  if (required) outline.required = required;
  return outline;
}
