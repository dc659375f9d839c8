// A chat completion request. A field that we cannot honour is refused by name, unless it is only a hint.
import { z } from "zod";
import { parseOrThrow } from "../../core/errors.ts";
import { effortSchema, functionFields, jsonSchema } from "../openai/options.ts";
import { HINTS, listOf, oneOf, parseHistory, refuseUnknownFields } from "../openai/schema.ts";

const IGNORED = [...HINTS, "seed", "verbosity", "prediction", "store", "metadata"];

const ONLY_DIRECT = 'only ["direct"] is supported';

/** Fields that are not supported, with the value that asks for nothing. */
const NEUTRAL = new Map(
  Object.entries({ n: "1", logprobs: "false", top_logprobs: "0", logit_bias: "{}", modalities: '["text"]' }),
);

function partsOf<Part extends z.ZodType>(part: Part) {
  return z.preprocess(
    (given) => (typeof given === "string" ? [{ type: "text", text: given }] : (given ?? [])),
    listOf(part),
  );
}

const textPart = z.object({ type: z.literal("text"), text: z.string() });
const refusalPart = z.object({ type: z.literal("refusal"), refusal: z.string() });
const imagePart = z.object({
  type: z.literal("image_url"),
  image_url: z.preprocess(
    (given) => (typeof given === "string" ? { url: given } : given),
    z.object({ url: z.string() }),
  ),
});
const filePart = z.object({
  type: z.literal("file"),
  file: z.object({ file_id: z.string().nullish(), file_data: z.string().nullish(), filename: z.string().nullish() }),
});

const toolCall = z.object({
  id: z.string().min(1),
  function: z.object({ name: z.string(), arguments: z.string().nullish() }),
});

const message = oneOf("role", [
  z.object({ role: z.enum(["system", "developer"]), content: partsOf(oneOf("type", [textPart])) }),
  z.object({ role: z.literal("user"), content: partsOf(oneOf("type", [textPart, imagePart, filePart])) }),
  z.object({
    role: z.literal("assistant"),
    content: partsOf(oneOf("type", [textPart, refusalPart])),
    tool_calls: listOf(toolCall).nullish(),
    function_call: z.null("not supported: use tool_calls").optional(),
    reasoning_content: z.string().nullish().catch(undefined),
  }),
  z.object({
    role: z.literal("tool"),
    tool_call_id: z.string(),
    content: partsOf(oneOf("type", [textPart, imagePart])),
  }),
]);

const functionTool = z.object({
  type: z.literal("function"),
  function: z.object({
    ...functionFields,
    allowed_callers: z.tuple([z.literal("direct", ONLY_DIRECT)], ONLY_DIRECT).nullish(),
  }),
  // If it were ignored, code could call the tool.
  allowed_callers: z.null("belongs inside `function`").optional(),
});

const namedFunction = z.object({ type: z.literal("function"), function: z.object({ name: z.string() }) });

const chatRequest = z.object({
  model: z.string().min(1),
  messages: z.custom<unknown[]>(Array.isArray, "must be a list"),
  tools: listOf(oneOf("type", [functionTool])).nullish(),
  tool_choice: z
    .union(
      [z.enum(["none", "auto", "required"]), namedFunction],
      "only none, auto, required or one function is supported",
    )
    .nullish(),
  parallel_tool_calls: z.boolean().nullish(),
  response_format: oneOf("type", [
    z.object({ type: z.enum(["text", "json_object"]) }),
    z.object({ type: z.literal("json_schema"), json_schema: z.object({ schema: jsonSchema }) }),
  ]).nullish(),
  stream: z.boolean().nullish(),
  stream_options: z.object({ include_usage: z.boolean().nullish() }).nullish(),
  max_tokens: z.int().positive().nullish(),
  max_completion_tokens: z.int().positive().nullish(),
  temperature: z.number().nullish(),
  top_p: z.number().nullish(),
  top_k: z.int().nullish(),
  stop: z.union([z.string(), listOf(z.string())]).nullish(),
  reasoning_effort: effortSchema.nullish(),
  user: z.string().nullish(),
  safety_identifier: z.string().nullish(),
});

const COMPILED = { request: z.compile(chatRequest), message: z.compile(message) };
const KNOWN = new Set([...Object.keys(chatRequest.shape), ...IGNORED]);

export type ChatMessage = z.output<typeof message>;
export type ChatRequest = Omit<z.output<typeof chatRequest>, "messages"> & { messages: ChatMessage[] };

export async function parseChatRequest(json: unknown): Promise<ChatRequest> {
  refuseUnknownFields(json, KNOWN, NEUTRAL);
  const request = parseOrThrow(COMPILED.request, json, "invalid_request");
  const partsIn = (each: ChatMessage): number =>
    each.content.length + (each.role === "assistant" ? (each.tool_calls?.length ?? 0) : 0);
  return { ...request, messages: await parseHistory("messages", request.messages, COMPILED.message, partsIn) };
}
