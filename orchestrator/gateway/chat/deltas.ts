// A turn's events as the deltas of one chat message. The model's words go in `content`. The work goes in
// `reasoning_content`, which front ends show in a panel that folds away, and which programs ignore.
import { Fold } from "../../../protocol/events.ts";
import type { Block, Reply, StreamEvent, ToolUse } from "../../../protocol/messages.ts";
import { stringifyPaced } from "../../core/paced-json.ts";
import { isCallFromCode, isServerCall, isServerResult, isToolUse } from "../../turn/blocks.ts";
import { APPROVAL_OVER, APPROVAL_WAIT, headingOf, outputOf, sourceOf } from "./display.ts";

export interface Delta {
  role?: "assistant";
  content?: string;
  reasoning_content?: string;
  tool_calls?: [{ index: number; id?: string; type?: "function"; function: { name?: string; arguments: string } }];
}

type TextField = "content" | "reasoning_content";

export class DeltaWriter {
  readonly #fold = new Fold();
  readonly #isJson: boolean;
  /** By a block's index: the index of its tool call, and whether it has had arguments. */
  readonly #calls = new Map<number, { index: number; hasArguments: boolean }>();
  /** The block that last wrote to each field. The next begins a new paragraph. */
  readonly #writers = new Map<TextField, unknown>();

  /** With `isJson`, the content is only the model's last words, which are not known to be that until the end. */
  constructor(isJson: boolean) {
    this.#isJson = isJson;
  }

  get reply(): Reply {
    return this.#fold.reply;
  }

  async add(event: StreamEvent): Promise<Delta | undefined> {
    this.#fold.add(event);
    if (event.type === "message_start") return { role: "assistant", content: "" };
    if (event.type === "approval_wait") return this.#show(event.isWaiting ? APPROVAL_WAIT : APPROVAL_OVER);
    if (event.type === "message_stop") return this.#isJson ? { content: jsonAnswerIn(this.reply.content) } : undefined;
    if (event.type === "message_delta") return undefined;
    const block = this.reply.content[event.index] as Block;
    if (isToolUse(block)) return this.#toolCall(event, block);
    if (event.type === "content_block_stop") return isServerCall(block) ? this.#show(sourceOf(block)) : undefined;
    const { text, thinking } = event.type === "content_block_start" ? block : event.delta;
    if (text && !this.#isJson) return this.#write("content", String(text), block);
    if (thinking) return this.#write("reasoning_content", String(thinking), block);
    if (event.type === "content_block_delta") return undefined;
    if (isServerCall(block)) return this.#show(headingOf(block));
    return isServerResult(block) ? this.#show(outputOf(block, String(this.reply.id))) : undefined;
  }

  /** A link must not break a JSON answer, so there it goes with the work. */
  link(line: string): Delta {
    return this.#write(this.#isJson ? "reasoning_content" : "content", line, Symbol());
  }

  #show(paragraph: string): Delta {
    return this.#write("reasoning_content", paragraph, Symbol());
  }

  #write(field: TextField, text: string, writer: unknown): Delta {
    const before = this.#writers.get(field);
    this.#writers.set(field, writer);
    return { [field]: before && before !== writer ? `\n\n${text}` : text };
  }

  async #toolCall(event: Extract<StreamEvent, { index: number }>, block: ToolUse): Promise<Delta | undefined> {
    const call = this.#calls.get(event.index) ?? { index: this.#calls.size, hasArguments: false };
    this.#calls.set(event.index, call);
    let text = "";
    if (event.type === "content_block_delta") text = String(event.delta.partial_json ?? "");
    else if (event.type === "content_block_stop" ? !call.hasArguments : isCallFromCode(block))
      text = await stringifyPaced(block.input ?? {});
    call.hasArguments ||= text !== "";
    const { index } = call;
    if (event.type === "content_block_start")
      return {
        tool_calls: [{ index, id: block.id, type: "function", function: { name: block.name, arguments: text } }],
      };
    return text ? { tool_calls: [{ index, function: { arguments: text } }] } : undefined;
  }
}

/** What the model said after its last run, without the fence that a model may put round JSON. */
export function jsonAnswerIn(content: Block[]): string {
  const last = content.slice(content.findLastIndex((block) => isServerCall(block) || isServerResult(block)) + 1);
  const text = last
    .flatMap((block) => (block.type === "text" ? String(block.text) : []))
    .join("")
    .trim();
  return /^```(?:json)?\n(.*)\n```$/s.exec(text)?.[1] ?? text;
}
