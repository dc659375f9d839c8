// One call of a search tool, to the block that the client gets. It needs no container.
import { LRUCache } from "lru-cache";
import { z } from "zod";
import type { Block, RequestTool, ToolUse } from "../../../protocol/messages.ts";
import { describeIssues } from "../../core/errors.ts";
import { MIB } from "../../core/limits.ts";
import { paced } from "../../core/pace.ts";
import { digestOf, stringifyPaced } from "../../core/paced-json.ts";
import { OUT_OF_TIME } from "../../core/time-box.ts";
import { MAX_PATTERN_CHARS, type Matched, matchTools } from "../../tools/search/pattern.ts";
import type { Searchable } from "../../tools/search/text.ts";
import { MAX_QUERY_CHARS, searchTools } from "../../tools/search/tool-index.ts";
import { unwrapMisdirected } from "../blocks.ts";
import { errorBlock, resultBlock, type ServerCall } from "../server-calls.ts";
import type { SearchOffer } from "./offer.ts";

/** More definitions than a model could read. A search returns no tool beyond it. */
const MAX_FOUND_CHARS = MIB;
/** Of the tools' JSON. With its index, a list takes about four times as many bytes. */
const CACHED_CHARS = 16 * MIB;

// Small models quote their numbers.
const limit = z.preprocess(
  (given) => Number(typeof given === "object" && given ? Number.NaN : (given ?? 5)),
  z.int().min(1),
);
const patternInput = z.object({ pattern: z.string().max(MAX_PATTERN_CHARS), limit });
const queryInput = z.object({ query: z.string().max(MAX_QUERY_CHARS), limit });

/** A client sends the same tools with every request, and an index belongs to one list. */
const lists = new LRUCache<string, Searchable[]>({ maxSize: CACHED_CHARS });

export async function runSearch(call: ServerCall, search: SearchOffer): Promise<Block> {
  if (unwrapMisdirected(call as ToolUse)) return errorBlock(call, "invalid_tool_input", "There is no such tool.");
  const found = await (call.name === "tool_search_tool_regex" ? byPattern : byQuery)(call.input, search);
  if (found === OUT_OF_TIME) return errorBlock(call, "execution_time_exceeded", "Try a simpler pattern.");
  if ("fault" in found) return errorBlock(call, "invalid_tool_input", found.fault);
  const references: Block[] = [];
  let chars = 0;
  for (const { name } of found.tools) {
    if (chars > MAX_FOUND_CHARS) break;
    chars += (await paced(() => search.describe(name))).length;
    references.push({ type: "tool_reference", tool_name: name });
  }
  return resultBlock(call, { type: "tool_search_tool_search_result", tool_references: references });
}

async function byPattern(input: unknown, { findable }: SearchOffer): Promise<Matched<Searchable>> {
  const { data, error } = patternInput.safeParse(input);
  if (!data) return { fault: `${describeIssues(error.issues)}.` };
  return matchTools(findable.map(searchable), data.pattern, data.limit);
}

async function byQuery(input: unknown, { findable, embedder }: SearchOffer): Promise<Matched<Searchable>> {
  const { data, error } = queryInput.safeParse(input);
  if (!data) return { fault: `${describeIssues(error.issues)}.` };
  const given = findable.map(searchable);
  const json = await stringifyPaced(given);
  const key = await digestOf(json);
  const list = lists.get(key) ?? given;
  lists.set(key, list, { size: json.length });
  return { tools: (await searchTools([list], data.query, { limit: data.limit, embedder })).best };
}

function searchable({ name, description, input_schema: schema = {} }: RequestTool): Searchable {
  return { name: name as string, description: description ?? "", input: { schema } };
}
