// A reply is known again by what the client sends back of it, and of the conversation before it. Pure.
// Keys are stored, so a change here makes every kept conversation unknown.
import { hash } from "node:crypto";
import type { Block, Message } from "../../../protocol/messages.ts";
import { digestOf } from "../../core/paced-json.ts";
import { blocksOf, isCallFromCode, isToolResult, isToolUse, runStemOf } from "../../turn/blocks.ts";
import { withoutMarkers } from "../../turn/continuation.ts";

/**
 * Open WebUI puts its sources before the newest question, up to these tags, and leaves them out in later requests. Other
 * programs' prompts have `</context>` too, and there all of the text counts.
 */
const [END_OF_SOURCE, END_OF_RETRIEVED] = ["</source>", "</context>"];
/** No model writes more, and taking the spaces out of more would hold up the event loop. */
const LONGEST_REPLY_CHARS = 1024 * 1024;
const RUN = "run:";

/**
 * Reads a history from its start. The system prompt is no part of a key, since clients put the time in it. Nor are
 * earlier tool calls and their results, since some clients drop them once the model has answered.
 */
export class KeyChain {
  readonly #scope: string;
  readonly #owner: string;
  #history: string;

  /** `scope` names the user or the chat, where the client does. No scope gives the keys of another `owner`. */
  constructor(scope: string, owner = "") {
    this.#scope = (owner ? [scope, owner] : [scope]).map((part) => hash("sha256", part, "base64url")).join(".");
    this.#owner = owner;
    this.#history = scope;
  }

  /** Returns the message's key, if it is a reply. */
  async add(message: Message): Promise<string | undefined> {
    const blocks = blocksOf(message);
    if (message.role !== "assistant") {
      const said = blocks.filter((block) => !isToolResult(block)).map(asAsked);
      if (said.length > 0) this.#history = await digestOf([this.#history, said], withoutMarkers);
      return undefined;
    }
    const key = await this.keyOf(blocks);
    if (!blocks.some(isToolUse)) this.#history = key;
    return key;
  }

  /** The key of a reply that comes next. */
  keyOf(blocks: Block[]): string | Promise<string> {
    const calls = blocks.filter(isToolUse);
    const fromCode = calls.findLast(isCallFromCode);
    // We made this id, so it is unique, and a pause is found whatever the client has done to the rest.
    if (fromCode) return `${RUN}${this.#scope}:${runStemOf(fromCode.id)}`;
    const ids = calls.map(({ id }) => id).sort();
    return digestOf([`reply${this.#owner}`, this.#history, ids.length > 0 ? ids : fingerprintOf(blocks)]);
  }
}

/** All the pauses of one run have one key. Only the first has anything to keep, since the rest are calls from code. */
export function isRunKey(key: string): boolean {
  return key.startsWith(RUN);
}

/** A retry that gets the same reply again makes the same entry. */
export function entryIdOf(messageId: string, key: string): string {
  return isRunKey(key) ? key : `reply:${messageId}:${key}`;
}

/** Clients trim a text, and join its parts in their own ways, so white space does not count. */
function fingerprintOf(blocks: Block[]): string {
  const text = blocks.flatMap(({ type, text }) => (type === "text" ? String(text) : [])).join("");
  return text.length > LONGEST_REPLY_CHARS ? text : text.replace(/\s+/g, "");
}

function asAsked(block: Block): unknown {
  if (block.type !== "text") return block;
  const text = String(block.text);
  const at = text.lastIndexOf(END_OF_RETRIEVED);
  const hasSources = at >= 0 && text.slice(0, at).trimEnd().endsWith(END_OF_SOURCE);
  return (hasSources && text.slice(at + END_OF_RETRIEVED.length).trim()) || text.trim();
}
