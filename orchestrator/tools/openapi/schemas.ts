// The document's schemas as JSON Schemas that stand alone. Each target of a `$ref` is converted once, and shared by all
// the tools that reach it, so nothing is written out twice and a recursive schema stays finite. Pure.
import { isObject } from "../../core/json.ts";
import { HOLDS_SCHEMAS, type JsonSchema, typesIn } from "../json-schema.ts";
import { listOf } from "../shapes.ts";
import { type Document, type Node, nodeOf } from "./document.ts";
import { FILE } from "./files.ts";
import { isText } from "./media-types.ts";

/** `upload` is a request in which a binary string is a file. */
export type Use = "request" | "upload" | "response";

export const DEFS = "#/$defs/";

/** In some documents nearly every schema leads to every other. This leaves room under the gate's limit. */
const MAX_DEFS_CHARS = 128 * 1024;
const NOT_SHOWN = { description: "Too large to describe here. The service checks it." };

const HOLDS_NAMED_SCHEMAS = new Set(["properties", "patternProperties", "dependentSchemas"]);
/** Neither shown nor checked. Examples make up most of a large document. */
const DROPPED =
  /^(?:x-.*|\$(?!ref$).*|examples?|title|xml|externalDocs|discriminator|deprecated|definitions|nullable|readOnly|writeOnly)$/;

interface Definition {
  schema: unknown;
  chars: number;
  refs: Set<string>;
}

export class Schemas {
  readonly #document: Document;
  readonly #use: Use;
  /** Both by `$ref`. */
  readonly #definitions = new Map<string, Definition>();
  readonly #names = new Map<string, string>();
  readonly #takenNames = new Set<string>();
  readonly #inputs = new WeakSet<Node>();

  constructor(document: Document, use: Use) {
    this.#document = document;
    this.#use = use;
  }

  /** A tool's input. No parameter is hidden, though a path's often shares its schema with a read-only `id`. */
  inputOf(properties: Node, required: string[]): JsonSchema {
    const input = { type: "object", properties, required, additionalProperties: false };
    this.#inputs.add(input);
    return this.standalone(input).schema;
  }

  /** `chars` is the length of its JSON. The definitions that are nearest to the root are the last to be left out. */
  standalone(given: Node): { schema: JsonSchema; chars: number } {
    const root = this.#define(given);
    const definitions: [string, unknown][] = [];
    let { chars } = root;
    // The loop also comes to those that it adds.
    for (const ref of root.refs) {
      const definition = this.#definitions.get(ref) ?? this.#define(this.#document.target(ref));
      this.#definitions.set(ref, definition);
      const fits = chars + definition.chars <= MAX_DEFS_CHARS;
      definitions.push([this.#nameOf(ref), fits ? definition.schema : NOT_SHOWN]);
      if (!fits) continue;
      chars += definition.chars;
      for (const each of definition.refs) root.refs.add(each);
    }
    const $defs = definitions.length > 0 && { $defs: Object.fromEntries(definitions) };
    return { schema: { ...nodeOf(root.schema), ...$defs }, chars };
  }

  #define(given: unknown): Definition {
    const refs = new Set<string>();
    const schema = this.#convert(given, refs);
    return { schema, refs, chars: JSON.stringify(schema).length };
  }

  #nameOf(ref: string): string {
    const known = this.#names.get(ref);
    if (known) return known;
    const own = ref
      .slice(ref.lastIndexOf("/") + 1)
      .replace(/(?:^|[^A-Za-z\d]+)(.?)/g, (_all, first) => first.toUpperCase());
    const name = own && !this.#takenNames.has(own) ? own : `${own}_${this.#names.size}`;
    this.#names.set(ref, name);
    this.#takenNames.add(name);
    return name;
  }

  /** Adds the `$ref`s that it meets to `refs`. `hiddenAbove` are the fields that an enclosing `allOf` hides. */
  #convert(given: unknown, refs: Set<string>, hiddenAbove: string[] = []): unknown {
    if (Array.isArray(given)) return given.map((each) => this.#convert(each, refs));
    if (!isObject(given)) return given;
    if (this.#use === "upload" && isBinary(given)) return { ...FILE, description: given.description };
    const { $ref, description } = given;
    // Before 3.1, the keywords beside a `$ref` have no effect.
    const source = typeof $ref === "string" && this.#document.version !== "3.1" ? { $ref, description } : given;
    const hidden = this.#inputs.has(given) ? [] : [...hiddenAbove, ...this.#hiddenFields(given)];
    const schema: Node = {};
    for (const [key, value] of Object.entries(source)) {
      if (DROPPED.test(key) || value === undefined) continue;
      if (key === "$ref" && typeof value === "string") {
        refs.add(value);
        schema.$ref = DEFS + this.#nameOf(value);
      } else if (key === "allOf") {
        schema.allOf = listOf(value).map((each) => this.#convert(this.#asParentOf(given, each), refs, hidden));
      } else if (key === "required") {
        // Many documents write `required: true` on a field, which means nothing.
        if (Array.isArray(value)) schema.required = value.map(String).filter((name) => !hidden.includes(name));
      } else if (HOLDS_NAMED_SCHEMAS.has(key)) {
        const shown = Object.entries(nodeOf(value)).filter(([name]) => !hidden.includes(name));
        schema[key] = Object.fromEntries(shown.map(([name, each]) => [name, this.#convert(each, refs)]));
      } else {
        // Real documents write `oneOf` for alternatives that overlap, and the gate would refuse what the service takes.
        const keyword = key === "oneOf" && !source.anyOf ? "anyOf" : key;
        schema[keyword] = HOLDS_SCHEMAS.has(key) ? this.#convert(value, refs) : value;
      }
    }
    // Each would cost a line of the signature, and tells a reader of the result nothing.
    if (this.#use === "response" && /^(?:uri.*|int\d+|float|double)$/.test(String(schema.format))) delete schema.format;
    modernize(schema);
    return given.nullable === true || given["x-nullable"] === true ? orNull(schema) : schema;
  }

  /** A request has no read-only fields, and a response no write-only ones, even if they are required. */
  #hiddenFields(schema: Node): string[] {
    if (!schema.properties && !schema.allOf && !schema.required) return [];
    const mark = this.#use === "response" ? "writeOnly" : "readOnly";
    const isMarked = (field: unknown): boolean => partsOf(this.#document, field, ["allOf"]).some((part) => part[mark]);
    return partsOf(this.#document, schema, ["allOf"]).flatMap(({ properties }) =>
      Object.keys(nodeOf(properties)).filter((name) => isMarked(nodeOf(properties)[name])),
    );
  }

  /** A parent may list its children, which each extend it. A check would go round that circle for ever. */
  #asParentOf(child: Node, member: unknown): unknown {
    const { oneOf, anyOf, ...parent } = this.#document.follow(member);
    const isChild = ({ $ref }: Node): boolean => typeof $ref === "string" && this.#document.target($ref) === child;
    return [...listOf(oneOf), ...listOf(anyOf)].map(nodeOf).some(isChild) ? parent : member;
  }
}

/** The schema, and all that it leads to by `$ref` and by these keywords. */
export function partsOf(document: Document, schema: unknown, keywords = ["allOf", "anyOf", "oneOf"]): Node[] {
  const parts = new Set([schema].filter(isObject));
  for (const part of parts) {
    const target = typeof part.$ref === "string" ? document.target(part.$ref) : undefined;
    for (const each of [target, ...keywords.flatMap((keyword) => part[keyword])]) if (isObject(each)) parts.add(each);
  }
  return [...parts];
}

/** Each version has its own way to say it. */
export function isBinary({ type, format, contentMediaType, contentEncoding }: Node): boolean {
  const isRaw = typeof contentMediaType === "string" && !isText(contentMediaType) && !contentEncoding;
  return type === "file" || format === "binary" || isRaw;
}

function modernize(schema: Node): void {
  if (schema.type === "file") Object.assign(schema, { type: "string", format: "binary" });
  for (const [exclusive, bound] of [
    ["exclusiveMinimum", "minimum"],
    ["exclusiveMaximum", "maximum"],
  ] as const) {
    if (typeof schema[exclusive] !== "boolean") continue;
    const isExclusive = schema[exclusive] && bound in schema;
    if (isExclusive) schema[exclusive] = schema[bound];
    delete schema[isExclusive ? bound : exclusive];
  }
  // Without quotes, YAML reads the choices of a string as numbers, and no input could then pass.
  if (schema.type === "string" && Array.isArray(schema.enum)) {
    schema.enum = schema.enum.map((choice) => (typeof choice === "object" ? choice : String(choice)));
  }
}

function orNull(schema: Node): Node {
  if (schema.$ref || schema.allOf || schema.anyOf || schema.oneOf) return { anyOf: [schema, { type: "null" }] };
  const types = typesIn(schema);
  return {
    ...schema,
    ...(types.length > 0 && { type: [...new Set([...types, "null"])] }),
    ...(Array.isArray(schema.enum) && { enum: [...new Set([...schema.enum, null])] }),
  };
}
