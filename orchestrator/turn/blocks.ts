// Telling our blocks from everyone else's, and the ids that link the client's history to the model's. Pure.
import {
  type Block,
  type Message,
  SEARCH_RESULT,
  SEARCH_TOOLS,
  SERVER_TOOLS,
  type ServerResult,
  type ToolResult,
  type ToolUse,
} from "../../protocol/messages.ts";
import { idFrom, inBase58, newId } from "../core/ids.ts";
import { isObject } from "../core/json.ts";
import { isThinking } from "../upstreams/thinking.ts";

/** Lets a call from code be recognised after a client has stripped its `caller`. */
const FROM_CODE_MARK = "cPen7x";
/** Enough for 650 million calls, and it leaves 64 random bits to tell the runs apart. */
const CALL_NUMBER_CHARS = 5;
/** Marks a call that the model made through `call_found_tool`, so that its history can show it that way. */
const FOUND_MARK = "cPen7f";
const SEARCH_TOOL_NAMES = new Set<unknown>(SEARCH_TOOLS);
const SERVER_TOOL_NAMES = new Set<string>([...SERVER_TOOLS, ...SEARCH_TOOLS]);
const RESULT_TYPES = new Set([...SERVER_TOOL_NAMES].map(resultTypeOf));

export function resultTypeOf(serverTool: string): string {
  return SEARCH_TOOL_NAMES.has(serverTool) ? SEARCH_RESULT : `${serverTool}_tool_result`;
}

export function blocksOf({ content }: Message): Block[] {
  return typeof content === "string" ? [{ type: "text", text: content }] : content;
}

/** Several times faster than `flatMap`, which tells in a long history. */
export function allBlocks(messages: Message[]): Block[] {
  const blocks: Block[] = [];
  for (const message of messages) for (const block of blocksOf(message)) blocks.push(block);
  return blocks;
}

/** Puts a cache marker on the last block that can carry one, unless that has its own. */
export function withMarker(blocks: Block[], cache_control: unknown): Block[] {
  const last = blocks.findLastIndex((block) => !isThinking(block));
  return blocks.map((block, at) => (at === last && !block.cache_control ? { ...block, cache_control } : block));
}

export function isServerCall(block: Block): block is ToolUse & { type: "server_tool_use" } {
  return block.type === "server_tool_use" && SERVER_TOOL_NAMES.has(block.name as string);
}

export function isServerResult(block: Block): block is ServerResult {
  return RESULT_TYPES.has(block.type);
}

export function isSearchCall(block: Block): boolean {
  return block.type === "server_tool_use" && SEARCH_TOOL_NAMES.has(block.name);
}

export function isSearchResult(block: Block): block is ServerResult {
  return block.type === SEARCH_RESULT;
}

/** A server call that needs a sandbox. */
export function isRunCall(block: Block): boolean {
  return isServerCall(block) && !isSearchCall(block);
}

export function isToolUse(block: Block): block is ToolUse & { type: "tool_use" } {
  return block.type === "tool_use";
}

export function isToolResult(block: Block): block is ToolResult {
  return block.type === "tool_result";
}

export function isUpload(block: Block): block is Block & { file_id: string } {
  return block.type === "container_upload";
}

/** The files that these blocks' runs have handed over. */
export function fileIdsIn(blocks: Block[]): string[] {
  const outputs = blocks.filter(isServerResult).map((result) => result.content.content);
  return outputs.flatMap((files) => (Array.isArray(files) ? files.map(({ file_id }) => file_id) : []));
}

/** The ids of a run's calls differ only in their last characters, which are the call's number. */
export function codeCallId(runId: string, number: number): string {
  return runStemOf(idFrom("toolu", runId, FROM_CODE_MARK)) + inBase58(number, CALL_NUMBER_CHARS);
}

/** What the ids of a run's calls have in common. */
export function runStemOf(callId: string): string {
  return callId.slice(0, -CALL_NUMBER_CHARS);
}

export function isCodeCallId(id: string): boolean {
  return id.startsWith(`toolu_01${FROM_CODE_MARK}`);
}

export function newFoundCallId(): string {
  return newId("toolu", FOUND_MARK);
}

export function isFoundCallId(id: string): boolean {
  return id.startsWith(`toolu_01${FOUND_MARK}`);
}

/** Also true of another server tool that the managed service called from code, in a history that began there. */
export function isCallFromCode(block: Block): boolean {
  if (block.type !== "tool_use" && block.type !== "server_tool_use") return false;
  const { id, caller } = block as ToolUse;
  return isCodeCallId(id) || Boolean(caller?.tool_id);
}

export function serverIdOf(modelId: string): string {
  return `srv${modelId}`;
}

export function modelIdOf(serverId: string): string {
  return serverId.replace(/^srv/, "");
}

/** The model's direct call to a tool that only code may call, or that nobody offered. */
interface Misdirected {
  name: string;
  input: unknown;
  unknown?: true;
}

/** The input of a server call that stands for a misdirected one. */
export function wrapMisdirected(call: Misdirected): Record<string, unknown> {
  return { misdirected_call: call };
}

export function unwrapMisdirected({ input }: ToolUse): Misdirected | undefined {
  const call = isObject(input) && Object.keys(input).length === 1 ? input.misdirected_call : undefined;
  if (!isObject(call) || typeof call.name !== "string") return undefined;
  return { name: call.name, input: call.input ?? {}, ...(call.unknown === true && { unknown: true }) };
}
