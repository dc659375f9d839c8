import { Fold } from "../../protocol/events.ts";
import type { Block, Reply, StreamEvent, ToolUse } from "../../protocol/messages.ts";
import { newId } from "../core/ids.ts";
import { isCodeCallId, serverIdOf, wrapMisdirected } from "./blocks.ts";
import type { Offer } from "./offer.ts";
import type { ResponseWriter } from "./response-writer.ts";

const DIRECT = { type: "direct" };

/** Passes one reply of the model on to the client as it is made, with its calls in the client's terms. */
export class ReplyRelay {
  readonly #response: ResponseWriter;
  readonly #offer: Offer;
  readonly #usedIds: Set<unknown>;
  readonly #fold = new Fold();
  /** By the model's index: the block's index in the response. A misdirected call has none until it is whole. */
  readonly #open = new Map<number, { index?: number; id?: string; inputSent?: boolean }>();

  /** `usedIds`: the ids of the calls in the model's history. */
  constructor(response: ResponseWriter, offer: Offer, usedIds: Set<unknown>) {
    this.#response = response;
    this.#offer = offer;
    this.#usedIds = usedIds;
  }

  /** The model's own reply. */
  get reply(): Reply {
    return this.#fold.reply;
  }

  add(event: StreamEvent): void {
    this.#fold.add(event);
    if (event.type === "message_start") {
      this.#response.begin(event.message);
    } else if (event.type === "content_block_start") {
      this.#start(event.index, event.content_block);
    } else if (event.type === "content_block_delta") {
      const block = this.#open.get(event.index);
      if (block?.index === undefined) return;
      block.inputSent ||= Boolean(event.delta.partial_json);
      this.#response.emit({ ...event, index: block.index });
    } else if (event.type === "content_block_stop") {
      this.#stop(event.index);
    } else if (event.type === "message_stop") {
      for (const index of this.#open.keys()) this.#stop(index);
    }
  }

  #start(modelIndex: number, block: Block): void {
    if (block.type !== "tool_use") {
      this.#open.set(modelIndex, { index: this.#response.startBlock(block), inputSent: true });
      return;
    }
    const { name } = block as ToolUse;
    const id = this.#usableId(block.id);
    if (!this.#offer.serverTools.has(name) && !this.#offer.isForClient(name)) {
      this.#open.set(modelIndex, { id });
      return;
    }
    const asServerCall = this.#offer.serverTools.has(name) && { type: "server_tool_use", id: serverIdOf(id) };
    const index = this.#response.startBlock({ ...block, id, input: {}, caller: DIRECT, ...asServerCall });
    this.#open.set(modelIndex, { index });
  }

  #stop(modelIndex: number): void {
    const open = this.#open.get(modelIndex);
    if (!open) return;
    this.#open.delete(modelIndex);
    const { index, id, inputSent } = open;
    const block = this.#fold.reply.content[modelIndex] as ToolUse;
    if (index === undefined) {
      const unknown = !this.#offer.isCodeOnly(block.name) && { unknown: true as const };
      const input = wrapMisdirected({ name: block.name, input: block.input ?? {}, ...unknown });
      const wrapper = { type: "server_tool_use", id: serverIdOf(id as string), name: "code_execution", caller: DIRECT };
      this.#response.addBlock({ ...block, ...wrapper, input });
      return;
    }
    if (!inputSent) {
      const delta = { type: "input_json_delta", partial_json: JSON.stringify(block.input ?? {}) };
      this.#response.emit({ type: "content_block_delta", index, delta });
    }
    this.#response.emit({ type: "content_block_stop", index });
  }

  /** Local servers make ids such as `call_0`, and use them again in every reply. */
  #usableId(given: unknown): string {
    const usable =
      typeof given === "string" && /^toolu_\w+$/.test(given) && !isCodeCallId(given) && !this.#usedIds.has(given);
    const id = usable ? given : newId("toolu");
    this.#usedIds.add(id);
    return id;
  }
}
