// The model's history with no trace of the managed search's own blocks: a reference is the tool's definition, and the
// call of a found tool is as the model made it. A block depends on no other, so it still only grows at its end. Pure.
import { type Block, CALL_FOUND_TOOL, type Message } from "../../../protocol/messages.ts";
import { MAX_BODY_BYTES } from "../../core/limits.ts";
import { isFoundCallId, isToolResult, isToolUse } from "../blocks.ts";
import { invalidRequest } from "../refusals.ts";
import type { SearchOffer } from "./offer.ts";
import { isReference } from "./request.ts";

/** `messages` is what `toModelHistory` gave. */
export function withFoundTools(messages: Message[], search: SearchOffer): Message[] {
  let chars = 0;

  function asText({ tool_name: name, cache_control: marker }: Block): Block {
    const text = search.describe(name as string);
    // A reference is short and may be repeated, so a small request could otherwise grow without bound.
    chars += text.length;
    if (chars > MAX_BODY_BYTES) {
      throw invalidRequest(`The tool references stand for more than ${MAX_BODY_BYTES} characters together.`);
    }
    return { type: "text", text, ...(marker ? { cache_control: marker } : {}) };
  }

  function forModel(block: Block): Block {
    if (isToolUse(block) && isFoundCallId(block.id)) {
      return { ...block, name: CALL_FOUND_TOOL, input: { name: block.name, input: block.input } };
    }
    if (!isToolResult(block) || !Array.isArray(block.content) || !block.content.some(isReference)) return block;
    return { ...block, content: block.content.map((each) => (isReference(each) ? asText(each) : each)) };
  }

  return messages.map((message) =>
    typeof message.content === "string" ? message : { ...message, content: message.content.map(forModel) },
  );
}
