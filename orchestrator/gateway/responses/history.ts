// A conversation's items as Messages. The replies that callpen has kept are put back later, by `recall/`. Pure.
import type { Block, Message } from "../../../protocol/messages.ts";
import { paced } from "../../core/pace.ts";
import { invalidRequest } from "../../turn/refusals.ts";
import { callOf, fileBlock, imageBlock, resultOf } from "../openai/content.ts";
import { checkPartCount } from "../openai/schema.ts";
import { REBUILT_RUN } from "../recall/find.ts";
import { originOf } from "./ids.ts";
import type { Item, Part } from "./items.ts";

type BlockMessage = Message & { content: Block[] };

export interface History {
  system: string[];
  messages: Message[];
}

/** `earlier` comes from stored responses, and `input` from this request. */
export async function historyOf(earlier: Item[], input: Item[]): Promise<History> {
  checkPartCount(earlier.length + input.length);
  const system: string[] = [];
  const messages: BlockMessage[] = [];
  const replies = new Map<string, BlockMessage>();
  const programs = new Map<string, string>();

  /** Some clients put each call's output right after it, so an item joins the others of its response. */
  function replyOf(item: Item): BlockMessage {
    const handle = item.type === "program" ? item.fingerprint : item.type === "reasoning" && item.encrypted_content;
    const { responseId, messageId } = originOf(item.id ?? (handle || undefined)) ?? {};
    const reply = (responseId && replies.get(responseId)) || lastOf("assistant", messageId);
    if (responseId) replies.set(responseId, reply);
    if (messageId) reply.id = messageId;
    return reply;
  }

  function lastOf(role: string, id?: string): BlockMessage {
    const last = messages.at(-1);
    if (last?.role !== role || (id && last.id && last.id !== id)) messages.push({ role, content: [] });
    return messages.at(-1) as BlockMessage;
  }

  function add({ content }: BlockMessage, blocks: Block[]): void {
    for (const block of blocks) content.push(block);
  }

  async function read(item: Item, at: number): Promise<void> {
    const field = `input.${at - earlier.length}`;
    if (item.type === "message") {
      // The Messages API refuses a blank text.
      const blocks = blocksOf(item.content, `${field}.content`).filter(({ text }) => String(text).trim());
      if (item.role === "user") add(lastOf("user"), blocks);
      else if (blocks.some(({ type }) => type !== "text")) {
        throw invalidRequest(`${field}.content: only a user's message may have an image or a file.`);
      } else if (item.role === "assistant") add(replyOf(item), blocks);
      // Few models take a system message anywhere but at the start.
      else for (const { text } of blocks) system.push(String(text));
    } else if (item.type === "function_call_output") {
      add(lastOf("user"), [resultOf(item.call_id, blocksOf(item.output, `${field}.output`))]);
    } else if (item.type === "function_call") {
      add(replyOf(item), [await callOf(item.call_id, item, `${field}.arguments`)]);
    } else {
      if (item.type === "program") programs.set(item.call_id, item.code);
      add(replyOf(item), finishedRun(item, programs, at));
    }
  }

  for (const [at, item] of earlier.concat(input).entries()) await paced(() => read(item, at));
  if (!messages.some(({ role, content }) => role === "user" && content.length > 0))
    throw invalidRequest("input: must have a user message.");
  return { system, messages };
}

function blocksOf(content: Part[], field: string): Block[] {
  return content.map((part, at) => {
    if (part.type === "input_file") return fileBlock(part, `${field}.${at}`);
    if (part.type !== "input_image") return { type: "text", text: part.type === "refusal" ? part.refusal : part.text };
    if (part.file_id) return { type: "image", source: { type: "file", file_id: part.file_id } };
    return imageBlock(part.image_url ?? "", `${field}.${at}.image_url`);
  });
}

/**
 * What the model reads of a run whose reply is not kept: it has expired, say, or the client has cut the history before
 * it. The call stands with its result and under a new id, so nothing can run again, or clash with a reply that is kept.
 */
function finishedRun(item: Item, programs: Map<string, string>, position: number): Block[] {
  let code: string | null | undefined;
  let stdout = "";
  if (item.type === "program_output") {
    code = programs.get(item.call_id);
    stdout = item.result;
  } else if (item.type === "code_interpreter_call" && item.status !== "in_progress") {
    code = item.code;
    stdout = item.outputs?.map(({ logs }) => logs ?? "").join("") ?? "[The output is no longer kept.]";
  }
  if (!code) return [];
  const id = `${REBUILT_RUN}${position}`;
  const content = { type: "code_execution_result", stdout, stderr: "", return_code: 0, content: [] };
  return [
    { type: "server_tool_use", id, name: "code_execution", input: { code } },
    { type: "code_execution_tool_result", tool_use_id: id, content },
  ];
}
