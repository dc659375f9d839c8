// A request for a response. A field that we cannot honour is refused by name, unless it is only a hint.
import { z } from "zod";
import { parseOrThrow } from "../../core/errors.ts";
import { isObject } from "../../core/json.ts";
import { containerSettings } from "../containers/settings.ts";
import { effortSchema, functionFields, jsonSchema } from "../openai/options.ts";
import { HINTS, listOf, oneOf, parseHistory, refuseUnknownFields } from "../openai/schema.ts";
import { type InputItem, inputItem, partsIn } from "./items.ts";

/** Fields that are not supported, with the value that asks for nothing. */
const NEUTRAL = new Map(Object.entries({ background: "false", top_logprobs: "0", truncation: '"disabled"' }));

const autoContainer = z.object({ type: z.literal("auto"), ...containerSettings });

const tool = oneOf("type", [
  z.object({
    type: z.literal("function"),
    ...functionFields,
    allowed_callers: listOf(z.enum(["direct", "programmatic"]), 2)
      .refine((callers) => callers.length > 0, "must not be empty")
      .nullish(),
    defer_loading: z.boolean().nullish(),
    async: z.literal(false, "not supported").nullish(),
  }),
  z.object({ type: z.literal("programmatic_tool_calling") }),
  z.object({
    type: z.literal("code_interpreter"),
    container: z.preprocess(
      (given) => (typeof given === "string" ? { type: "id", id: given } : given),
      oneOf("type", [autoContainer, z.object({ type: z.literal("id"), id: z.string() })]),
    ),
  }),
]);

const namedTool = [
  z.object({ type: z.literal("function"), name: z.string() }),
  z.object({ type: z.enum(["programmatic_tool_calling", "code_interpreter"]) }),
] as const;

const toolChoice = z.preprocess(
  (given) => (typeof given === "string" ? { type: given } : given),
  oneOf("type", [
    z.object({ type: z.enum(["none", "auto", "required"]) }),
    ...namedTool,
    z.object({
      type: z.literal("allowed_tools"),
      mode: z.enum(["auto", "required"]),
      tools: listOf(oneOf("type", namedTool)),
    }),
  ]),
);

const format = oneOf("type", [
  z.object({ type: z.enum(["text", "json_object"]) }),
  z.object({ type: z.literal("json_schema"), schema: jsonSchema }),
]);

const responseRequest = z.object({
  model: z.string().min(1),
  input: z.preprocess(
    (given) => (typeof given === "string" ? [{ role: "user", content: given }] : (given ?? [])),
    z.custom<unknown[]>(Array.isArray, "must be a text or a list"),
  ),
  instructions: z.string().nullish(),
  previous_response_id: z.string().nullish(),
  store: z.boolean().nullish(),
  stream: z.boolean().nullish(),
  tools: listOf(tool).nullish(),
  tool_choice: toolChoice.nullish(),
  parallel_tool_calls: z.boolean().nullish(),
  max_output_tokens: z.int().positive().nullish(),
  temperature: z.number().nullish(),
  top_p: z.number().nullish(),
  reasoning: z
    .object({ effort: effortSchema.nullish(), mode: z.literal("standard", 'only "standard" is supported').nullish() })
    .nullish(),
  text: z.object({ format: format.nullish(), verbosity: z.string().nullish() }).nullish(),
  // What the others ask for is always included, or belongs to a tool that is refused.
  include: listOf(z.string().refine((name) => !name.endsWith("logprobs"), "logprobs are not supported")).nullish(),
  metadata: z.custom(isObject, "must be an object").nullish(),
  user: z.string().nullish(),
  safety_identifier: z.string().nullish(),
});

const COMPILED = { request: z.compile(responseRequest), item: z.compile(inputItem) };
const KNOWN = new Set([...Object.keys(responseRequest.shape), ...HINTS, "stream_options"]);

export type ResponseRequest = Omit<z.output<typeof responseRequest>, "input"> & { input: InputItem[] };
export type Tool = z.output<typeof tool>;

export async function parseResponseRequest(json: unknown): Promise<ResponseRequest> {
  refuseUnknownFields(json, KNOWN, NEUTRAL);
  const request = parseOrThrow(COMPILED.request, json, "invalid_request");
  return { ...request, input: await parseHistory("input", request.input, COMPILED.item, partsIn) };
}
