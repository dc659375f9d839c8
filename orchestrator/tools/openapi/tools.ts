// An operation as an ordinary host tool.
import { messageOf } from "../../core/errors.ts";
import { paced } from "../../core/pace.ts";
import { defineTool, type Tool } from "../define.ts";
import type { JsonSchema } from "../json-schema.ts";
import { type Document, textOf } from "./document.ts";
import { isReadOnly, type Listed, type Operation, readOperation } from "./operation.ts";
import { resultOf, withHeaders } from "./reply.ts";
import { requestOf } from "./request.ts";
import { type Responses, readResponses, UNDESCRIBED } from "./responses.ts";
import { Schemas } from "./schemas.ts";
import type { Service } from "./service.ts";
import type { Source } from "./settings.ts";

const MAX_DESCRIPTION_CHARS = 2000;
const WITH_HEADERS = "with_headers";

export class ToolMaker {
  readonly #document: Document;
  readonly #source: Source;
  readonly #service: Service;
  readonly #schemas: Record<"request" | "upload" | "response", Schemas>;

  constructor(document: Document, source: Source, service: Service) {
    this.#document = document;
    this.#source = source;
    this.#service = service;
    this.#schemas = {
      request: new Schemas(document, "request"),
      upload: new Schemas(document, "upload"),
      response: new Schemas(document, "response"),
    };
  }

  /** Throws if the operation is broken. A broken return type is only warned of, since nothing is checked against it. */
  toolOf(listed: Listed & { name: string }, warn: (fault: string) => void): Tool {
    const { name: sourceName, forwardHeaders } = this.#source;
    const operation = readOperation(this.#document, listed, (place, name) => this.#isSet(place, name));
    let responses = UNDESCRIBED;
    try {
      responses = readResponses(this.#document, listed, this.#schemas.response);
    } catch (error) {
      warn(messageOf(error));
    }
    if (operation.parameters.some(({ keyword }) => keyword === WITH_HEADERS)) responses = { ...responses, headers: [] };
    const { method } = operation;
    const { output, headers: replyHeaders } = responses;
    const area = [sourceName, listed.tags[0]].filter(Boolean).join(": ");
    const shown = { description: descriptionOf(listed), input: this.#inputOf(operation, replyHeaders), output };
    return defineTool({
      name: listed.name,
      ...this.#withoutSecrets(shown),
      ...(area && { area }),
      ...(forwardHeaders && { forwardHeaders }),
      method,
      readOnly: isReadOnly(method),
      run: handlerOf(this.#service, operation, responses),
    });
  }

  /** Some services fill the reader's own key into their document. Without one, the schemas stay shared. */
  #withoutSecrets<Shown>(shown: Shown): Shown {
    const json = JSON.stringify(shown);
    const hidden = this.#service.hideSecrets(json) as string;
    return hidden === json ? shown : JSON.parse(hidden);
  }

  #isSet(place: string, name: string): boolean {
    const { headers, query, forwardHeaders = [] } = this.#source;
    if (place === "query") return Object.hasOwn(query, name);
    const forwarded = Array.isArray(forwardHeaders) ? forwardHeaders : Object.keys(forwardHeaders);
    const isNamed = (each: string): boolean => each.toLowerCase() === name.toLowerCase();
    if (place === "header") return [...Object.keys(headers), ...forwarded].some(isNamed);
    const [, cookies = ""] = Object.entries(headers).find(([each]) => each.toLowerCase() === "cookie") ?? [];
    return cookies.split(/;\s*/).some((cookie) => cookie.startsWith(`${name}=`));
  }

  #inputOf({ parameters, body }: Operation, replyHeaders: string[]): JsonSchema {
    const fields = [...parameters, ...(body ? [{ ...body, keyword: "body" }] : [])];
    const properties = Object.fromEntries(fields.map(({ keyword, schema }) => [keyword, schema]));
    if (replyHeaders.length > 0) {
      const description = `Returns {"status", "headers", "body"}, with ${replyHeaders.join(", ").toLowerCase()}.`;
      properties[WITH_HEADERS] = { type: "boolean", description };
    }
    const required = fields.filter((each) => each.required).map(({ keyword }) => keyword);
    const schemas = this.#schemas[body?.kind === "multipart" ? "upload" : "request"];
    return schemas.inputOf(properties, required);
  }
}

/** Apart from the class, so that a tool does not keep the whole document in memory. */
function handlerOf(service: Service, operation: Operation, responses: Responses): Tool["run"] {
  const { contents, headers } = responses;
  return async (input, context) => {
    const reply = await service.send(await paced(() => requestOf(operation, input, contents[0]?.type)), context);
    const result = await paced(() => resultOf(reply, responses));
    // Before `withHeaders` too, which writes bytes as base64.
    const hidden = await paced(() => service.hideSecrets(result, context.headers));
    const isWrapped = headers.length > 0 && input[WITH_HEADERS];
    return isWrapped ? paced(() => service.hideSecrets(withHeaders(reply, hidden, headers))) : hidden;
  };
}

function descriptionOf({ method, path, node }: Listed): string {
  const about = [...new Set([textOf(node.summary), textOf(node.description)])].filter(Boolean).join("\n");
  const shown = about.length > MAX_DESCRIPTION_CHARS ? `${about.slice(0, MAX_DESCRIPTION_CHARS)}…` : about;
  return `${shown}\n${method} ${path}${node.deprecated === true ? " (deprecated)" : ""}`
    .trim()
    .replaceAll("\r\n", "\n");
}
