// What the document says of an operation's successful replies, and the return type that follows. Pure.
import type { JsonSchema } from "../json-schema.ts";
import { type Document, type Node, nodeOf } from "./document.ts";
import { type ContentKind, contentKindOf, type Listed } from "./operation.ts";
import { outlineOf } from "./outline.ts";
import type { Schemas } from "./schemas.ts";
import { responseFromSwagger } from "./swagger.ts";

/** A longer return type is shown as an outline. */
const MAX_OUTPUT_CHARS = 3000;

export interface Responses {
  /** Those that are JSON come first, and the first is the one that is asked for. */
  contents: { kind: ContentKind; type: string }[];
  output?: JsonSchema;
  /** What the signature promises, if anything. */
  returns?: ContentKind;
  /** The names of the headers that code can ask for. */
  headers: string[];
}

export const UNDESCRIBED: Responses = { contents: [], headers: [] };

export function readResponses(document: Document, { method, node }: Listed, schemas: Schemas): Responses {
  const all = nodeOf(node.responses);
  const statuses = Object.keys(all).filter((status) => status.startsWith("2"));
  // Where no success is listed, the default stands for it.
  const responses = (statuses.length > 0 ? statuses : ["default"])
    .map((status) => document.follow(all[status]))
    .map((each): Node => (document.version === "2.0" ? responseFromSwagger(document, node, each) : each));
  const headers = [...new Set(responses.flatMap((each) => Object.keys(nodeOf(each.headers))))];
  const described = (method === "HEAD" ? [] : responses)
    .flatMap(({ content }) => Object.entries(nodeOf(content)))
    .map(([type, media]) => {
      const { schema } = nodeOf(media);
      return { type, schema: nodeOf(schema), kind: contentKindOf(type, schema ? [document.follow(schema)] : []) };
    })
    .sort((one, other) => Number(other.kind === "json") - Number(one.kind === "json"));
  const contents = described.map(({ kind, type }) => ({ kind, type }));
  const [first] = contents;
  if (!first) return { contents, headers };
  if (first.kind === "bytes")
    return { contents, returns: "bytes", output: { type: "string", format: "binary" }, headers: [] };
  // Each status may have a schema of its own.
  const members = described.filter(({ type }) => type === first.type).map(({ schema }) => schema);
  if (first.kind === "text" || members.every((each) => document.follow(each).type === "string")) {
    return { contents, returns: "text", output: { type: "string" }, headers: [] };
  }
  if (statuses.includes("204")) members.push({ type: "null" });
  const { schema, chars } = schemas.standalone(members.length > 1 ? { anyOf: members } : nodeOf(members[0]));
  return { contents, returns: "json", output: chars > MAX_OUTPUT_CHARS ? outlineOf(schema) : schema, headers };
}
