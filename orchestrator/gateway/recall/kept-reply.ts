// What is stored of one reply, and the history that comes from putting that back. Pure.
import type { Block, Message, ToolUse } from "../../../protocol/messages.ts";
import { blocksOf, isCallFromCode, isServerCall, isServerResult, isToolUse, withMarker } from "../../turn/blocks.ts";

/** A stored format: fields may only be added. */
export interface KeptReply {
  key: string;
  /** Its blocks, without the calls from code. Absent if the client has them all. */
  content?: Block[] | undefined;
  /** The key of the reply whose tool calls its request answered. */
  after?: string | undefined;
  /** Where the variables are. Whoever claims the entry `claim` may go on with them. */
  container?: { id: string; claim: string } | undefined;
  /** Whether the model was told, before this reply, that the variables were gone. */
  wasTold?: boolean | undefined;
}

const VARIABLES_GONE = {
  type: "text",
  text: "[The sandbox is new. Variables and files from earlier code are gone, so make again what you need.]",
};
const CUT_SHORT = "The conversation moved on before this had a result. Some of its calls may have been made.";

export function contentToKeep(content: Block[]): Block[] | undefined {
  const isSentBack = (block: Block): boolean => block.type === "text" || (isToolUse(block) && !isCallFromCode(block));
  return content.every(isSentBack) ? undefined : content.filter((block) => !isCallFromCode(block));
}

/** The server calls that wait at the end of `path`. */
export function openCallsOf(path: KeptReply[]): ToolUse[] {
  return unanswered(path.slice(path.findLastIndex(({ after }) => !after)));
}

function unanswered(replies: KeptReply[]): ToolUse[] {
  const blocks = replies.flatMap(({ content }) => content ?? []);
  const answered = new Set(blocks.filter(isServerResult).map((result) => result.tool_use_id));
  return blocks.filter(isServerCall).filter(({ id }) => !answered.has(id));
}

/**
 * The client's messages, with the replies of `path` in place of what it has of them. `keys` has each message's key.
 * Every call gets a result, but for those that this request resumes.
 */
export function restore(
  messages: Message[],
  keys: (string | undefined)[],
  path: KeptReply[],
  resumed: ToolUse[],
): Message[] {
  const places = new Map(path.map(({ key }, at) => [key, at]));
  const cutShort = new Set<Block>(unanswered(path));
  for (const call of resumed) cutShort.delete(call);
  const history: Message[] = [];
  let next = 0;

  for (const [index, { role, content }] of messages.entries()) {
    const place = places.get(keys[index] ?? "") ?? -1;
    if (place < next) {
      if (content.length > 0 || role !== "assistant") history.push({ role, content });
      continue;
    }
    // The client may have dropped the replies with tool calls that led to this one.
    let first = place;
    while (first > next && path[first]?.after) first--;
    const replies = path.slice(first, place + 1);
    next = place + 1;
    const sent = blocksOf({ role, content });
    const blocks = replies.flatMap(({ content: kept }, at) => {
      if (first + at < place) return (kept ?? []).filter((block) => !isToolUse(block));
      return kept ? [...kept, ...sent.filter(isCallFromCode)] : sent;
    });
    const results = blocks.filter((block) => cutShort.has(block)).map(cutShortResult);
    if (replies.some(({ wasTold }) => wasTold)) tellOfNewSandbox(history);
    history.push({ role, content: [...withMarkerOf(sent, blocks), ...results] });
  }
  return history;
}

/** The client's cache marker is on a block that a kept one has replaced. It goes to the end of the reply. */
function withMarkerOf(sent: Block[], blocks: Block[]): Block[] {
  const cache_control = sent.findLast((block) => block.cache_control)?.cache_control;
  return !cache_control || blocks.some((block) => block.cache_control) ? blocks : withMarker(blocks, cache_control);
}

/** Adds the notice to the user's last message. */
export function tellOfNewSandbox(history: Message[]): void {
  const at = history.findLastIndex(({ role }) => role === "user");
  const message = history[at];
  if (message) history[at] = { ...message, content: [...blocksOf(message), VARIABLES_GONE] };
}

function cutShortResult({ id, name }: Block): Block {
  const content = { type: `${name}_tool_result_error`, error_code: "unavailable", error_message: CUT_SHORT };
  return { type: `${name}_tool_result`, tool_use_id: id, content };
}
