// The client's history as the model sees it: ordinary tool use, with nothing of the calls made from code.
// It is a pure function of the client's history and the names of its uploads, so it only ever grows at its end.
import type { Block, Message, ServerResult, ToolUse } from "../../protocol/messages.ts";
import {
  allBlocks,
  blocksOf,
  isCallFromCode,
  isCodeCallId,
  isServerCall,
  isServerResult,
  isToolResult,
  isUpload,
  modelIdOf,
  unwrapMisdirected,
  withMarker,
} from "./blocks.ts";
import { resultForModel } from "./result-text.ts";

type BlockMessage = Message & { content: Block[] };

/** `uploads` has the name in the sandbox of each uploaded file, by its id. */
export function toModelHistory(
  messages: Message[],
  uploads: ReadonlyMap<string, { name: string }> = new Map(),
): Message[] {
  const blocks = allBlocks(messages);
  const results = new Map(blocks.filter(isServerResult).map((result) => [result.tool_use_id, result]));
  const fromCode = new Set(blocks.filter(isCallFromCode).map(({ id }) => id));
  const isDropped = (block: Block): boolean => {
    const id = block.tool_use_id;
    return isCallFromCode(block) || (typeof id === "string" && (fromCode.has(id) || isCodeCallId(id)));
  };

  const history = new HistoryWriter(results);
  for (const message of messages) {
    if (message.role === "assistant") history.addAssistant(message, isDropped);
    else history.addOther(withUploadsNamed(message, uploads), isDropped);
  }
  return history.finish();
}

class HistoryWriter {
  readonly #messages: Message[] = [];
  readonly #results: Map<string, ServerResult>;
  /** The model's reply that is being put together. It ends at a result, or at the user's next words. */
  #reply: BlockMessage | undefined;
  #callsInReply: ToolUse[] = [];
  /** The message with that reply's results, which the client's own results for it must join. */
  #answers: BlockMessage | undefined;

  constructor(results: Map<string, ServerResult>) {
    this.#results = results;
  }

  addAssistant(message: Message, isDropped: (block: Block) => boolean): void {
    for (const block of blocksOf(message)) {
      if (isServerResult(block)) {
        this.#endReply();
      } else if (isDropped(block)) {
        this.#moveMarker(block);
      } else {
        if (!this.#reply) {
          this.#reply = { ...message, content: [] };
          this.#answers = undefined;
          this.#messages.push(this.#reply);
        }
        if (isServerCall(block)) this.#callsInReply.push(block);
        this.#reply.content.push(asModelMadeIt(block));
      }
    }
  }

  addOther(message: Message, isDropped: (block: Block) => boolean): void {
    const blocks = blocksOf(message);
    const kept = blocks.filter((block) => !isDropped(block) && !isServerResult(block));
    if (kept.length > 0 || blocks.length === 0) {
      this.#endReply();
      if (this.#answers && kept.some(isToolResult)) this.#answers.content.push(...kept);
      else this.#messages.push(kept.length === blocks.length ? message : { ...message, content: kept });
      this.#answers = undefined;
    }
    for (const block of blocks) if (isDropped(block)) this.#moveMarker(block);
  }

  finish(): Message[] {
    this.#endReply();
    return this.#messages;
  }

  #endReply(): void {
    const calls = this.#callsInReply.splice(0);
    this.#reply = undefined;
    if (calls.length === 0) return;
    this.#answers = { role: "user", content: calls.map((call) => resultForModel(call, this.#results.get(call.id))) };
    this.#messages.push(this.#answers);
  }

  /** A cache marker on a dropped block goes to the last kept block that can carry one. */
  #moveMarker({ cache_control }: Block): void {
    const last = this.#messages.at(-1);
    if (!cache_control || !last) return;
    const content = withMarker(blocksOf(last), cache_control);
    // Only our own messages may be changed in place.
    if (last === this.#reply || last === this.#answers) last.content = content;
    else this.#messages[this.#messages.length - 1] = { ...last, content };
  }
}

function withUploadsNamed(message: Message, uploads: ReadonlyMap<string, { name: string }>): Message {
  if (!blocksOf(message).some(isUpload)) return message;
  const content = blocksOf(message).map((block) => {
    if (!isUpload(block)) return block;
    const text = `[Uploaded file: ${JSON.stringify(`/workspace/inputs/${uploads.get(block.file_id)?.name}`)}]`;
    return { type: "text", text, ...(block.cache_control ? { cache_control: block.cache_control } : {}) };
  });
  return { ...message, content };
}

function asModelMadeIt(block: Block): Block {
  if (block.type !== "tool_use" && !isServerCall(block)) return block;
  const { caller: _caller, ...call } = block as ToolUse;
  if (call.type === "tool_use") return call;
  const { name, input } = unwrapMisdirected(call) ?? call;
  return { ...call, type: "tool_use", id: modelIdOf(call.id), name, input };
}
