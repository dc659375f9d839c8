// Reads from the client's history which calls are open and which pause it answers. A damaged history is refused. Pure.

import { hash } from "node:crypto";
import type { Block, Message, ToolResult, ToolUse } from "../../protocol/messages.ts";
import { paced } from "../core/pace.ts";
import { digestOf, stringifyPaced } from "../core/paced-json.ts";
import {
  allBlocks,
  blocksOf,
  isCallFromCode,
  isServerCall,
  isServerResult,
  isToolResult,
  isToolUse,
  resultTypeOf,
} from "./blocks.ts";
import { invalidRequest } from "./refusals.ts";

export interface OpenWork {
  /** Server calls without a result yet, in the order in which they run. */
  openCalls: ToolUse[];
  /** Present if the request may go on from a response of ours. */
  continuation?: Continuation;
}

interface Continuation {
  /** Names the pause. `pauseKey` gives the same for the response that ended in it. */
  key: string;
  results: ToolResult[];
  /** The text of the client's result for each call from code, by its id. */
  codeResults: Map<string, { text: string; failed: boolean }>;
}

/** Identifies a pause by the calls that await the client or, after `pause_turn`, by the last server call or result. */
export function pauseKey(response: Block[]): string {
  const awaited = response.filter(isToolUse).map(({ id }) => id);
  const last = response.findLast((block) => isServerCall(block) || isServerResult(block));
  const ids = awaited.length > 0 ? awaited.sort() : [last?.type, last?.id ?? last?.tool_use_id];
  return hash("sha256", JSON.stringify(ids), "base64url");
}

/** It is stored with the pause, so it must stay the same from one release to the next. */
export async function digestOfResults({ results, codeResults }: Continuation): Promise<string> {
  if (results.length === 0) return "";
  const contents: string[] = [];
  for (const { tool_use_id: id, content } of results) {
    contents.push(await paced(() => stringifyPaced([id, codeResults.get(id) ?? content], withoutMarkers)));
  }
  return digestOf(contents.sort());
}

function openCallsIn(blocks: Block[]): ToolUse[] {
  const answered = new Set(blocks.filter(isServerResult).map((result) => result.tool_use_id));
  return blocks.filter(isServerCall).filter(({ id }) => !answered.has(id));
}

export function readOpenWork(history: Message[]): OpenWork {
  // A turn that only waited for an approval has no content, and sending that back adds nothing.
  const messages = history.filter(({ role, content }) => role !== "assistant" || content.length > 0);
  const blocks = allBlocks(messages);
  checkLinks(blocks);
  const openCalls = openCallsIn(blocks);
  const end = messages.findLastIndex(({ role }) => role === "assistant") + 1;
  const start = messages.findLastIndex(({ role }, at) => at < end && role !== "assistant") + 1;
  const response = messages.slice(start, end).flatMap(blocksOf);
  const added = messages.slice(end).flatMap((message) => (message.role === "user" ? blocksOf(message) : []));
  const awaited = response.filter(isToolUse);

  const [firstOpen] = openCalls;
  if (firstOpen && modelSpokeAfter(firstOpen, messages)) throw missingResult(firstOpen);
  const last = response.at(-1);
  if (end === messages.length && last && (firstOpen || isServerResult(last)) && awaited.length === 0) {
    return { openCalls, continuation: { key: pauseKey(response), results: [], codeResults: new Map() } };
  }
  if (!firstOpen) return { openCalls };
  if (awaited.length === 0) throw missingResult(firstOpen);

  const results = added.filter(isToolResult);
  const fromCode = awaited.some(isCallFromCode);
  if (fromCode && results.length < added.length) {
    throw invalidRequest("When responding to programmatic tool calling, only tool_result blocks are allowed.");
  }
  checkAnswered(awaited, results);
  const codeResults = new Map(
    (fromCode ? results : []).map((result) => [
      result.tool_use_id,
      { text: textOf(result), failed: !!result.is_error },
    ]),
  );
  return { openCalls, continuation: { key: pauseKey(response), results, codeResults } };
}

function missingResult({ id, name }: ToolUse): Error {
  return invalidRequest(
    `\`server_tool_use\` block \`${id}\` has no \`${resultTypeOf(name)}\` block, and is not waiting to run.`,
  );
}

/** Clients move their cache markers from one attempt to the next. */
export function withoutMarkers(key: string, value: unknown): unknown {
  return key === "cache_control" ? undefined : value;
}

function checkLinks(blocks: Block[]): void {
  const serverCalls = new Set<string>();
  for (const { id } of blocks.filter(isServerCall)) {
    if (serverCalls.has(id)) throw invalidRequest(`\`server_tool_use\` ids must be unique, and \`${id}\` is not.`);
    serverCalls.add(id);
  }
  for (const block of blocks) {
    if (isServerResult(block) && !serverCalls.has(block.tool_use_id)) {
      throw invalidRequest(`\`${block.type}\` block names \`${block.tool_use_id}\`, which is not in the history.`);
    }
    const source = isToolUse(block) && block.caller?.tool_id;
    if (source && !serverCalls.has(source)) {
      throw invalidRequest(`source tool \`${source}\` not found for tool use block \`${block.id}\``);
    }
  }
}

/** The model is called only once every server call has its result, so a later reply means that one was removed. */
function modelSpokeAfter(call: ToolUse, messages: Message[]): boolean {
  const from = messages.findIndex((message) => Array.isArray(message.content) && message.content.includes(call));
  let replyEnded = false;
  for (const message of messages.slice(from)) {
    const blocks = blocksOf(message);
    for (const block of blocks.slice(blocks.indexOf(call) + 1)) {
      if (message.role !== "assistant" || isServerResult(block)) replyEnded = true;
      else if (replyEnded && !isCallFromCode(block)) return true;
    }
  }
  return false;
}

function checkAnswered(awaited: ToolUse[], results: ToolResult[]): void {
  const unanswered = new Set(awaited.map(({ id }) => id));
  for (const { tool_use_id: id } of results) {
    if (!unanswered.delete(id)) {
      throw invalidRequest(
        `The \`tool_result\` block for \`${id}\` is repeated, or answers no \`tool_use\` block of the previous message.`,
      );
    }
  }
  if (unanswered.size > 0) {
    const ids = [...unanswered].join(", ");
    throw invalidRequest(`\`tool_use\` ids were found without \`tool_result\` blocks immediately after: ${ids}.`);
  }
}

function textOf({ tool_use_id: id, content }: ToolResult): string {
  if (!Array.isArray(content)) return content ?? "";
  const texts = content.map(({ type, text }) => {
    if (type === "text" && typeof text === "string") return text;
    throw invalidRequest(
      `The content of the \`tool_result\` for \`${id}\` has a block of type ${type}; a call from code takes only text.`,
    );
  });
  return texts.join("\n");
}
