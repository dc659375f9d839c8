// The settings that both of OpenAI's APIs have, as fields of a Messages request. Pure.
import { z } from "zod";
import type { MessagesRequest, RequestTool } from "../../../protocol/messages.ts";
import { isObject } from "../../core/json.ts";
import { CURRENT_CALLER } from "../../turn/request-tools.ts";

export const jsonSchema = z.custom<Record<string, unknown>>(isObject, "must be a JSON Schema, which is an object");

export const functionFields = {
  name: z.string().min(1),
  description: z.string().nullish(),
  parameters: jsonSchema.nullish(),
  strict: z.boolean().nullish(),
  output_schema: jsonSchema.nullish(),
};

type FunctionTool = z.output<z.ZodObject<typeof functionFields>> & { allowed_callers?: string[] | null | undefined };

export function toolOf(given: FunctionTool): RequestTool {
  const { name, description, parameters, strict, output_schema, allowed_callers: callers } = given;
  return {
    name,
    ...(description && { description }),
    input_schema: parameters?.type ? parameters : { type: "object", properties: {}, ...parameters },
    ...(strict && { strict }),
    ...(output_schema && { output_schema }),
    ...(callers && { allowed_callers: callers.map((caller) => (caller === "direct" ? caller : CURRENT_CALLER)) }),
  };
}

export type ToolChoice = "none" | "auto" | "required" | { name: string };

export function toolChoiceOf(
  choice: ToolChoice | null | undefined,
  isParallel: boolean | null | undefined,
): MessagesRequest["tool_choice"] {
  if (choice === "none") return { type: "none" };
  const serial = isParallel === false && { disable_parallel_tool_use: true };
  if (!choice || choice === "auto") return serial ? { type: "auto", ...serial } : undefined;
  return choice === "required" ? { type: "any", ...serial } : { type: "tool", name: choice.name, ...serial };
}

export const effortSchema = z.enum(["none", "minimal", "low", "medium", "high", "xhigh", "max"]);

/** `schema` is that of the reply's JSON. */
export function outputFieldsOf(
  effort: z.output<typeof effortSchema> | null | undefined,
  schema: Record<string, unknown> | undefined,
): Partial<MessagesRequest> {
  const config = {
    // The Messages API has no effort below `low`.
    ...(effort && effort !== "none" && { effort: effort === "minimal" ? "low" : effort }),
    ...(schema && { format: { type: "json_schema", schema } }),
  };
  return {
    ...(effort === "none" && { thinking: { type: "disabled" } }),
    ...(Object.keys(config).length > 0 && { output_config: config }),
  };
}

/** For the format `json_object`. The Messages API can enforce only a whole schema, so the model is asked in words. */
export const JSON_OBJECT_PROMPT = "Give your final answer as one JSON object, with no other text.";

export function withoutNulls(fields: Record<string, unknown>): Record<string, unknown> {
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => value != null));
}
