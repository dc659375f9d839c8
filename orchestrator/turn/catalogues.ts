// The catalogue for a request's tools. A client sends the same ones with every request, so it is cached by their digest.
import { LRUCache } from "lru-cache";
import type { RequestTool } from "../../protocol/messages.ts";
import { MIB } from "../core/limits.ts";
import { inSteps, paced } from "../core/pace.ts";
import { digestOf, stringifyPaced } from "../core/paced-json.ts";
import type { Style } from "../core/style.ts";
import type { Rule } from "../gate/policy.ts";
import { Catalogue } from "../tools/catalogue.ts";
import type { CatalogueTool, ToolTraits } from "../tools/define.ts";
import type { Embedder } from "../tools/search/embedder.ts";
import { invalidRequest } from "./refusals.ts";
import { clientTool, isClientTool } from "./request-tools.ts";

/** Writing them into one description takes time in proportion, on the event loop. */
const MAX_SIGNATURE_CHARS = 16 * MIB;
const CACHED_BYTES = 64 * MIB;
// Roughly what a catalogue holds: for each of its tools, and for each character of a client's definitions.
const BYTES_PER_TOOL = 300;
const BYTES_PER_CHAR = 6;

export interface CatalogueContext {
  hostTools: readonly CatalogueTool[];
  /** The rule for this request's tenant and user. */
  ruleFor(tool: ToolTraits): Rule;
  /** The same for all callers to whom the same rules apply. */
  rulesKey: string;
  embedder?: Embedder | undefined;
  style?: Style;
}

/** When the host tools are replaced, their catalogues go with them. */
const caches = new WeakMap<readonly CatalogueTool[], LRUCache<string, Catalogue>>();

/** Its `source` is `tools` as JSON, of which only the names matter unless code may call them. */
export async function catalogueOf(tools: RequestTool[], context: CatalogueContext): Promise<Catalogue> {
  const { hostTools, rulesKey, style = "managed" } = context;
  const cache = caches.get(hostTools) ?? new LRUCache<string, Catalogue>({ maxSize: CACHED_BYTES });
  caches.set(hostTools, cache);
  const source = await stringifyPaced(tools.map((tool) => (isClientTool(tool) ? tool : { name: tool.name })));
  const key = await digestOf([rulesKey, style, source]);
  const catalogue = cache.get(key) ?? (await build(tools, source, context));
  cache.set(key, catalogue, { size: BYTES_PER_TOOL * (catalogue.size + 10) + BYTES_PER_CHAR * source.length });
  return catalogue;
}

async function build(tools: RequestTool[], source: string, context: CatalogueContext): Promise<Catalogue> {
  const { hostTools, ruleFor, embedder, style } = context;
  const clientTools: CatalogueTool[] = [];
  for (const [index, tool] of tools.entries()) {
    if (!isClientTool(tool)) continue;
    const examples: string[] = [];
    for (const example of Array.isArray(tool.input_examples) ? tool.input_examples : []) {
      examples.push(await paced(() => stringifyPaced(example)));
    }
    clientTools.push(await paced(() => clientTool(tool, index, examples)));
  }
  const clientNames = new Set(tools.map(({ name }) => name));
  const isDenied = (tool: CatalogueTool): boolean => ruleFor(tool).action === "deny";
  const options = { clientTools, clientNames, isDenied, source, style, embedder };
  const catalogue = await paced(() => new Catalogue(hostTools, options));
  await inSteps(writeWithinLimit(catalogue, clientNames));
  return catalogue;
}

function* writeWithinLimit(catalogue: Catalogue, clientNames: Set<unknown>): Generator<void, void> {
  let chars = 0;
  for (const { name, doc } of catalogue.writeStubs()) {
    if (clientNames.has(name)) chars += doc.length;
    if (chars > MAX_SIGNATURE_CHARS) {
      throw invalidRequest(`tools: their signatures are longer than ${MAX_SIGNATURE_CHARS} characters together.`);
    }
    yield;
  }
}
