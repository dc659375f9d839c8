// The items of a conversation, as far as callpen reads and stores them.
import { z } from "zod";
import { isObject } from "../../core/json.ts";
import { listOf, oneOf } from "../openai/schema.ts";

const text = z.string().nullish();
const callId = z.string().min(1);

const part = oneOf("type", [
  z.object({ type: z.enum(["input_text", "output_text"]), text: z.string() }),
  z.object({ type: z.literal("refusal"), refusal: z.string() }),
  z.object({ type: z.literal("input_image"), image_url: text, file_id: text, detail: text }),
  z.object({
    type: z.literal("input_file"),
    file_id: text,
    file_data: text,
    filename: text,
    file_url: z.null("not supported, since callpen fetches no URL. Send file_data or file_id").optional(),
  }),
]);

const parts = z.preprocess(
  (given) => (typeof given === "string" ? [{ type: "input_text", text: given }] : given),
  listOf(part),
);

function itemOf<const Type extends string, Shape extends z.ZodRawShape>(type: Type, shape: Shape) {
  return z.object({ type: z.literal(type), id: text, status: text, ...shape });
}

const typedItem = oneOf("type", [
  itemOf("message", { role: z.enum(["user", "assistant", "system", "developer"]), content: parts }),
  itemOf("reasoning", {
    encrypted_content: text,
    summary: listOf(z.object({ type: text, text })).default([]),
  }),
  itemOf("function_call", { call_id: callId, name: z.string(), arguments: z.string() }),
  itemOf("function_call_output", { call_id: callId, output: parts }),
  itemOf("program", { call_id: callId, code: z.string(), fingerprint: text }),
  itemOf("program_output", { call_id: callId, result: z.string() }),
  itemOf("code_interpreter_call", {
    code: text,
    container_id: text,
    outputs: listOf(z.object({ type: text, logs: text, url: text })).nullish(),
  }),
  z.object({ type: z.literal("item_reference"), id: z.string() }),
]);

/** A message and a reference may leave their type out. */
export const inputItem = z.preprocess((given) => {
  if (!isObject(given) || given.type) return given;
  const { id, status, role, content } = given;
  return role ? { type: "message", id, status, role, content } : { type: "item_reference", id };
}, typedItem);

export type Part = z.output<typeof part>;
export type InputItem = z.output<typeof typedItem>;
export type Item = Exclude<InputItem, { type: "item_reference" }>;
export type OutputItem = Item & { id: string };

export function partsIn(item: InputItem): number {
  return Object.values(item).reduce<number>((count, value) => count + (Array.isArray(value) ? value.length : 0), 0);
}
