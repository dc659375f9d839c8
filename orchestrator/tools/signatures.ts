// Tools as compact, typed Python signatures. They are shown to the model and never run. Pure.
import type { Stub } from "../../protocol/link.ts";
import type { Style } from "../core/style.ts";
import { isIdentifier } from "./aliases.ts";
import type { CatalogueTool } from "./define.ts";
import type { JsonSchema } from "./json-schema.ts";
import { type Field, type Written, writeType } from "./type-writer.ts";

/** Every request makes a catalogue, mostly of schemas that have been written before. */
function memoized(write: (schema: JsonSchema) => Written): (schema: JsonSchema) => Written {
  const known = new WeakMap<JsonSchema, Written>();
  return (schema) => {
    if (!known.has(schema)) known.set(schema, write(schema));
    return known.get(schema) as Written;
  };
}

const describeInput = memoized((schema) => writeType(schema, (names) => names.every(isIdentifier)));
const describe = memoized((schema) => writeType(schema));

/** Python wants the parameters that have no default first. */
function requiredFirst(fields: Field[]): Field[] {
  return [...fields.filter(({ required }) => required), ...fields.filter(({ required }) => !required)];
}

function parameters(schema: JsonSchema, style: Style): string {
  const { type, dict } = describeInput(schema);
  if (type === "{}") return "";
  if (!dict?.fields.length || !dict.fields.every(({ name }) => isIdentifier(name))) return `args: ${type}`;
  const list = (style === "plain" ? requiredFirst(dict.fields) : dict.fields).map(
    ({ name, type, required, defaultValue = "..." }) =>
      required ? `${name}: ${type}` : `${name}: ${type} = ${defaultValue}`,
  );
  if (dict.rest) list.push(`**others: ${dict.rest}`);
  return (style === "plain" ? list : ["*", ...list]).join(", ");
}

/** By tool and style: all of a signature that follows the function's name. */
const tails = new WeakMap<CatalogueTool, Partial<Record<Style, string>>>();

export function signature(alias: string, tool: CatalogueTool, style: Style): string {
  const known = tails.get(tool) ?? {};
  tails.set(tool, known);
  known[style] ??= tailOf(tool, style).toWellFormed();
  // A small model that is shown a `def` copies it into its script, with a body of its own.
  return `${style === "plain" ? "" : "async def "}${alias}${known[style]}`;
}

function tailOf({ description, input, output }: CatalogueTool, style: Style): string {
  const isBytes = output?.type === "string" && output.format === "binary";
  const returns = isBytes ? undefined : output && describe(output);
  const aboutText = returns?.type === "str" ? "Returns text." : returns && `Returns JSON: ${returns.type}`;
  const lines = [
    description.trim(),
    // Generators often repeat the tool's description in its schema.
    ...describeInput(input.schema).notes.filter((note) => note.trim() !== description.trim()),
    style === "managed" && aboutText,
    ...(returns?.notes ?? []),
  ];
  const doc = lines.filter(Boolean).join("\n").replaceAll("\n", "\n  ");
  const list = `(${parameters(input.schema, style)})`;
  if (style === "plain") return `${list} -> ${isBytes ? "bytes" : (returns?.type ?? "Any")}${doc && `\n  ${doc}`}`;
  return `${list} -> ${isBytes ? "bytes" : "str"}:${doc ? `\n  """${doc}"""` : " ..."}`;
}

/** What the guest must know to call a tool as its plain signature shows it. */
export function plainCalling({ input, output }: CatalogueTool): NonNullable<Stub["plain"]> {
  const fields = requiredFirst(describeInput(input.schema).dict?.fields ?? []);
  return { parameters: fields.map(({ name }) => name), returnsText: output?.type === "string" };
}
