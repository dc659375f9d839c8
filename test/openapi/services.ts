// Loopback services, and sources that reach only those.
import { once } from "node:events";
import { createServer, type IncomingHttpHeaders, type ServerResponse } from "node:http";
import { buffer } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { connectOpenApi, type OpenApiSource, type Tool } from "../../orchestrator/index.ts";
import { hostTool } from "../../orchestrator/tools/define.ts";
import { signature } from "../../orchestrator/tools/signatures.ts";

export const TOKEN = "dummy-token-0123456789";
/** For a source whose tools are never called. */
export const UNUSED_URL = "http://127.0.0.1:1";

export interface Received {
  method: string;
  url: string;
  headers: IncomingHttpHeaders;
  body: Buffer;
}

export type Answer = (request: Received, response: ServerResponse) => unknown;

export function sendJson(response: ServerResponse, value: unknown, status = 200, headers = {}): void {
  response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(value));
}

/** Closed when the test ends. */
export async function startService(answer: Answer = (_request, response) => sendJson(response, {})) {
  const received: Received[] = [];
  const server = createServer(async (request, response) => {
    const { method, url, headers } = request;
    received.push({ method, url, headers, body: await buffer(request) });
    await answer(received.at(-1), response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}`, received };
}

/** Answers 400 to a request that openapi-backend finds at fault. `handlers` are by `operationId`. */
export async function startCheckingService(definition: object, handlers: Record<string, (request) => unknown[]>) {
  const { OpenAPIBackend } = await import("openapi-backend");
  // `quick` compiles an operation's checks on its first request.
  const ajvOpts = { strict: false, validateFormats: false };
  const api = await new OpenAPIBackend({ definition, quick: true, coerceTypes: true, ajvOpts }).init();
  const faults: unknown[] = [];
  const service = await startService(({ method, url, headers, body }, response) => {
    const [path, query] = url.split("?");
    const request = { method, path, query, headers, body: body.length > 0 ? JSON.parse(`${body}`) : undefined };
    const operation = api.matchOperation(request);
    const errors = operation ? api.validateRequest(request, operation).errors : ["no such operation"];
    if (errors) return faults.push(errors) && sendJson(response, errors, 400);
    sendJson(response, ...handlers[operation.operationId](api.router.parseRequest(request, operation)));
  });
  return { ...service, faults };
}

export const documentOf = (paths: object, rest = {}) => ({
  openapi: "3.0.3",
  info: { title: "Test", version: "1" },
  paths,
  ...rest,
});

export const content = (schema: unknown, type = "application/json", rest = {}) => ({
  content: { [type]: { schema, ...rest } },
});

export const signatureOf = (tool: Tool, style = "managed") => signature(tool.name, hostTool(tool), style);

export async function toolsOf(spec: string | object, source: Partial<OpenApiSource> = {}) {
  const { tools, warnings } = await connectOpenApi({ spec, baseUrl: UNUSED_URL, ...source });
  return { tools, warnings, names: tools.map(({ name }) => name) };
}

/** Checks the input as the gate does, and then runs the handler. */
export async function call(tool: Tool, input = {}, context = {}) {
  const checked = await hostTool(tool).input.check(input);
  if ("fault" in checked) throw new Error(`Invalid input: ${checked.fault}`);
  return tool.run(input, { signal: new AbortController().signal, ...context });
}

interface Setup extends Partial<OpenApiSource> {
  method?: string;
  path?: string;
  answer?: Answer;
  document?: object;
}

/** A source with one operation, under `/v1` of a service of its own. */
export async function oneOperation(operation: object, setup: Setup = {}) {
  const { method = "get", path = "/things", answer, document, ...source } = setup;
  const { url, received } = await startService(answer);
  const spec = documentOf({ [path]: { [method]: { operationId: "op", ...operation } } }, document);
  const { tools, close, warnings } = await connectOpenApi({ spec, baseUrl: `${url}/v1`, ...source });
  const [tool] = tools;
  if (!tool) throw new Error(warnings.join("\n"));
  const sent = (input = {}, context = {}) => call(tool, input, context).then(() => received.at(-1));
  return { tool, url, received, close, sent, call: (input = {}, context = {}) => call(tool, input, context) };
}
