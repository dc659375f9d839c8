// Some Messages clients send back only part of our blocks: pydantic-ai keeps a result and drops its call. Pure.
import type { Block, Message, ToolUse } from "../../../protocol/messages.ts";
import { allBlocks, blocksOf, isServerCall, isServerResult, isToolUse } from "../../turn/blocks.ts";

/** Drops what is left of a run whose reply is no longer kept, since the turn would refuse it in every later request. */
export function withoutUnpaired(messages: Message[], resumed: ToolUse[]): Message[] {
  const blocks = allBlocks(messages);
  const calls = new Set(blocks.filter(isServerCall).map(({ id }) => id));
  const answered = blocks.filter(isServerResult).map((result) => result.tool_use_id);
  const whole = new Set([...answered.filter((id) => calls.has(id)), ...resumed.map(({ id }) => id)]);

  function mend(block: Block): Block[] {
    if (isServerCall(block)) return whole.has(block.id) ? [block] : [];
    if (isServerResult(block)) return whole.has(block.tool_use_id) ? [block] : [];
    const source = isToolUse(block) && block.caller?.tool_id;
    // Its id still shows that it came from code.
    return [source && !whole.has(source) ? { ...block, caller: undefined } : block];
  }
  return messages.map((message) =>
    message.role === "assistant" && Array.isArray(message.content)
      ? { ...message, content: blocksOf(message).flatMap(mend) }
      : message,
  );
}
