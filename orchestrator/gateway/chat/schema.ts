// A chat completion request. A field that we cannot honour is refused by name, unless it is only a hint.
import { z } from "zod";
import { CallpenError, describeIssues, parseOrThrow } from "../../core/errors.ts";
import { isObject } from "../../core/json.ts";
import { paced } from "../../core/pace.ts";
import { isLarge } from "../../core/paced-json.ts";
import { invalidRequest } from "../../turn/refusals.ts";
import { effortSchema, functionFields, jsonSchema } from "../openai/options.ts";

const MAX_ITEMS = 10_000;
/** Messages, content parts and tool calls together. Later passes over a history take time in proportion. */
const MAX_PARTS = 200_000;

/** Front ends send these unasked. No turn can pass them on, and a reply without them is still a right one. */
const IGNORED = [
  ...["frequency_penalty", "presence_penalty", "seed", "verbosity", "prediction", "service_tier", "store", "metadata"],
  ...["prompt_cache_key", "prompt_cache_options", "prompt_cache_retention"],
];

/** Fields that are not supported, with the value that asks for nothing. */
const NEUTRAL = new Map(
  Object.entries({ n: "1", logprobs: "false", top_logprobs: "0", logit_bias: "{}", modalities: '["text"]' }),
);

/** A union whose refusal names the type that it was given. */
function oneOf<const Options extends readonly [z.ZodObject, ...z.ZodObject[]]>(key: string, options: Options) {
  return z.discriminatedUnion(key, options, {
    error: ({ input }) => (isObject(input) ? `${JSON.stringify(input[key])} is not supported` : undefined),
  });
}

/** The length is checked first, since a list is then read in one go, on the event loop. */
function listOf<Item extends z.ZodType>(item: Item) {
  const isShort = (list: unknown): boolean => !Array.isArray(list) || list.length <= MAX_ITEMS;
  return z.custom(isShort, `may have ${MAX_ITEMS} items at most`).pipe(z.array(item));
}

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
    reasoning_content: z.string().nullish().catch(undefined),
  }),
  z.object({
    role: z.literal("tool"),
    tool_call_id: z.string(),
    content: partsOf(oneOf("type", [textPart, imagePart])),
  }),
]);

const namedFunction = z.object({ type: z.literal("function"), function: z.object({ name: z.string() }) });

const chatRequest = z.object({
  model: z.string().min(1),
  messages: z.custom<unknown[]>(Array.isArray, "must be a list"),
  tools: listOf(
    oneOf("type", [z.object({ type: z.literal("function"), function: z.object(functionFields) })]),
  ).nullish(),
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

const KNOWN = new Set([...Object.keys(chatRequest.shape), ...IGNORED]);

export type ChatMessage = z.output<typeof message>;
export type ChatRequest = Omit<z.output<typeof chatRequest>, "messages"> & { messages: ChatMessage[] };

export async function parseChatRequest(json: unknown): Promise<ChatRequest> {
  for (const field of isObject(json) ? Object.keys(json) : []) {
    const [value, neutral] = [(json as Record<string, unknown>)[field], NEUTRAL.get(field)];
    if (KNOWN.has(field) || value === null || (neutral && !isLarge(value) && JSON.stringify(value) === neutral))
      continue;
    throw invalidRequest(`${field}: ${neutral ? `only ${neutral} is` : "not"} supported.`);
  }
  const request = parseOrThrow(chatRequest, json, "invalid_request");
  const messages: ChatMessage[] = [];
  let parts = 0;
  for (const [at, given] of request.messages.entries()) {
    const { data, error } = await paced(() => message.safeParse(given));
    if (error) {
      const issues = error.issues.slice(0, 3).map((issue) => ({ ...issue, path: ["messages", at, ...issue.path] }));
      throw invalidRequest(describeIssues(issues));
    }
    parts += 1 + data.content.length + (data.role === "assistant" ? (data.tool_calls?.length ?? 0) : 0);
    if (parts > MAX_PARTS) {
      throw new CallpenError("too_large", `A request may have ${MAX_PARTS} messages, parts and tool calls together.`);
    }
    messages.push(data);
  }
  return { ...request, messages };
}
