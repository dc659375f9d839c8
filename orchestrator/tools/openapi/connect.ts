import { z } from "zod";
import { CallpenError, messageOf, parseOrThrow } from "../../core/errors.ts";
import { type Logger, loggerSchema } from "../../core/logger.ts";
import { outboundFetch } from "../../core/outbound.ts";
import { paced } from "../../core/pace.ts";
import { type Secrets, secretsIn } from "../../core/secrets.ts";
import { fillVariables } from "../../core/variables.ts";
import type { Tool } from "../define.ts";
import { nameTools } from "../names.ts";
import { defaultBaseUrl, parseBaseUrl } from "./base-url.ts";
import { headerValue } from "./body.ts";
import { readDocument } from "./document.ts";
import { filterOperations } from "./filter.ts";
import { listOperations } from "./operation.ts";
import { Service } from "./service.ts";
import { isUrl, type OpenApiSource, type Source, sourceSchema } from "./settings.ts";
import { ToolMaker } from "./tools.ts";

/** A signature from a real document has hundreds of tokens, so more would crowd the prompt. */
const MAX_TOOLS_IN_PROMPT = 30;

export interface OpenApiTools {
  readonly tools: Tool[];
  /** One for each operation that is left out as broken, and for each filter that matches nothing. */
  readonly warnings: readonly string[];
  /** Aborts the calls that are underway. A source does not keep Node alive. */
  close(): Promise<void>;
}

const optionsSchema = z.strictObject({ logger: loggerSchema });

/** The operations of a REST service as tools, for `createPen({ tools })`. `logger` is a pino logger, for the warnings. */
export async function connectOpenApi(
  source: OpenApiSource,
  options: { logger?: Logger | undefined } = {},
): Promise<OpenApiTools> {
  const given = parseOrThrow(sourceSchema, source, "invalid_option");
  const { logger } = parseOrThrow(optionsSchema, options, "invalid_option");
  const subject = given.name ? `OpenAPI source "${given.name}"` : "OpenAPI source";
  const warnings: string[] = [];
  const warn = (fault: string): void => {
    warnings.push(`${subject}: ${fault}.`);
    logger.warn({ source: given.name }, `${subject}: ${fault}.`);
  };
  let secrets: Secrets | undefined;
  try {
    const filled = withVariables(given);
    ({ secrets } = filled);
    return { ...(await open(filled.source, secrets, warn)), warnings };
  } catch (error) {
    const message = secrets?.hideInError(messageOf(error)) ?? messageOf(error);
    throw new CallpenError("invalid_option", `${subject}: ${message.replace(/\.$/, "")}.`);
  }
}

function withVariables(given: Source): { source: Source; secrets: Secrets } {
  const variables: Record<string, string> = {};
  const fill = (text: string): string => fillVariables(text, process.env, variables);
  const fillAll = (texts: Record<string, string>): Record<string, string> =>
    Object.fromEntries(Object.entries(texts).map(([name, value]) => [name, fill(value).trim()]));
  const [headers, query] = [fillAll(given.headers), fillAll(given.query)];
  const spec = typeof given.spec === "string" ? fill(given.spec) : given.spec;
  const source = { ...given, spec, headers, query, baseUrl: given.baseUrl && fill(given.baseUrl) };
  const urls = [spec, source.baseUrl].filter((each) => typeof each === "string");
  return { source, secrets: secretsIn({ ...variables, ...headers, ...query }, urls) };
}

async function open(source: Source, secrets: Secrets, warn: (fault: string) => void) {
  const { spec, headers, baseUrl } = source;
  // Now, since `fetch` would fail each call.
  new Headers(Object.entries(headers).map(([name, value]) => [name, headerValue(`headers.${name}`, value)]));
  const givenBase = baseUrl === undefined ? undefined : parseBaseUrl(baseUrl);
  const specUrl = typeof spec === "string" && isUrl(spec) ? new URL(spec) : undefined;
  const isOnService = !givenBase || givenBase.origin === specUrl?.origin;
  const document = await readDocument(spec, isOnService ? headers : {}).catch((error: unknown) => {
    const what = specUrl ? `the document at ${specUrl.origin}` : typeof spec === "string" ? spec : "the document";
    // Only the first line, since the rest quotes the file.
    throw new Error(`cannot read ${what}: ${messageOf(error).split("\n")[0]}`);
  });
  const base = givenBase ?? defaultBaseUrl(document.firstServer(), specUrl);
  const service = new Service(source, base, secrets, await outboundFetch());
  const maker = new ToolMaker(document, source, service);

  const listed = listOperations(document, (path, error) => warn(`${path} is left out: ${messageOf(error)}`));
  // Named before they are filtered, so that a filter renames nothing.
  const named = nameTools(listed.map((each) => ({ ...each, server: source.name, tool: each.id })));
  const tools: Tool[] = [];
  for (const each of filterOperations(named, source, warn)) {
    const label = `${each.method} ${each.path}`;
    try {
      tools.push(await paced(() => maker.toolOf(each, (fault) => warn(`${label} has no return type: ${fault}`))));
    } catch (error) {
      warn(`${label} is left out: ${messageOf(error)}`);
    }
  }
  if (tools.length === 0) warn("it offers no operations");
  const { deferLoading = tools.length > MAX_TOOLS_IN_PROMPT } = source;
  return { tools: tools.map((tool) => ({ ...tool, deferLoading })), close: async () => service.close() };
}
