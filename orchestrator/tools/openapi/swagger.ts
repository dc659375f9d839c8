// A Swagger 2 operation in the terms of OpenAPI 3, so that the rest reads only those. Pure.
import { listOf } from "../shapes.ts";
import { type Document, type Node, nodeOf } from "./document.ts";
import { essenceOf, FORM, JSON_TYPE, MULTIPART } from "./media-types.ts";

/** OpenAPI 3 has no style for tabs, so that name is ours. */
const STYLES: Node = { ssv: "spaceDelimited", pipes: "pipeDelimited", tsv: "tabDelimited" };

/** The `parameters` of `operation` have had their `$ref`s followed. */
export function fromSwagger(
  document: Document,
  operation: Node & { parameters: Node[] },
): Node & { parameters: Node[] } {
  const consumes = listOf(operation.consumes ?? document.root.consumes).map(String);
  const body = operation.parameters.find((each) => each.in === "body");
  const fields = operation.parameters.filter((each) => each.in === "formData");
  return {
    ...operation,
    parameters: operation.parameters.filter((each) => each !== body && !fields.includes(each)).map(parameterOf),
    requestBody: body
      ? { ...body, content: contentOf(consumes, body.schema) }
      : fields.length > 0 && formOf(fields, consumes),
  };
}

export function responseFromSwagger(document: Document, operation: Node, { schema, headers }: Node): Node {
  const produces = listOf(operation.produces ?? document.root.produces).map(String);
  return { headers, content: schema && contentOf(produces, schema) };
}

function contentOf(types: string[], schema: unknown): Node {
  return Object.fromEntries((types.length > 0 ? types : [JSON_TYPE]).map((type) => [type, { schema }]));
}

/** Swagger has the keywords of the schema on the parameter itself. */
function parameterOf({ name, in: place, required, collectionFormat, ...schema }: Node): Node {
  const style = STYLES[String(collectionFormat)];
  return { name, in: place, required, schema, style, explode: collectionFormat === "multi" };
}

function formOf(fields: Node[], consumes: string[]): Node {
  const hasFile = fields.some(({ type, items }) => type === "file" || nodeOf(items).type === "file");
  const types = consumes.map(essenceOf);
  const type = hasFile || (types.includes(MULTIPART) && !types.includes(FORM)) ? MULTIPART : FORM;
  const parameters = fields.map(parameterOf);
  const required = parameters.filter((each) => each.required).map(({ name }) => name);
  const properties = Object.fromEntries(parameters.map(({ name, schema }) => [name, schema]));
  const encoding = Object.fromEntries(parameters.map(({ name, style, explode }) => [name, { style, explode }]));
  const schema = { type: "object", properties, required, additionalProperties: false };
  return { required: required.length > 0, content: { [type]: { schema, encoding } } };
}
