import { z } from "zod";
import { eventsOfReply } from "../../protocol/events.ts";
import type { Block, Message, MessagesRequest } from "../../protocol/messages.ts";
import { messageOf, parseOrThrow } from "../core/errors.ts";
import { newId } from "../core/ids.ts";
import { isObject } from "../core/json.ts";
import { writePaced } from "../core/paced-json.ts";
import { plainOutputIn } from "../core/style.ts";
import { type ModelInfo, modelInfo } from "./model-list.ts";
import { standInFault, Upstream, UpstreamError } from "./upstream.ts";

/** A rough figure for English and JSON. The script is no model, so its usage is only an estimate. */
const CHARS_PER_TOKEN = 4;

/** What the scripted model says once. A string is short for `{ text }`. */
export type ScriptedReply =
  | string
  | {
      text?: string | undefined;
      /** Python, for the `code_execution` tool. */
      code?: string | undefined;
      /** Ordinary tool calls, after `code`. */
      calls?: { name: string; input?: Record<string, unknown> | undefined }[] | undefined;
    };

export interface ScriptedTurn {
  /** The text of the tool results that the model has just been given: after `code`, what the code printed. */
  output: string;
  /** The whole request, as the model gets it. */
  request: { model: string; messages: { role: string; content: unknown }[]; [field: string]: unknown };
}

export type ScriptedStep = ScriptedReply | ((turn: ScriptedTurn) => ScriptedReply | Promise<ScriptedReply>);

const replyObject = z
  .strictObject({
    text: z.string().optional(),
    code: z.string().optional(),
    calls: z
      .array(z.strictObject({ name: z.string(), input: z.record(z.string(), z.unknown()).optional() }))
      .optional(),
  })
  .refine(
    ({ text, code, calls }) => text !== undefined || code !== undefined || calls?.length,
    "needs text, code or calls",
  );

export const scriptedReply = z.preprocess(
  (reply) => (typeof reply === "string" ? { text: reply } : reply),
  replyObject,
);

/**
 * A stand-in for a model, for offline tests. It gives `steps[n]` to a conversation in which it has replied n times,
 * so one script serves many conversations at once, and a retry gets the same step.
 */
export function scriptedUpstream(steps: readonly ScriptedStep[]): Upstream {
  parseOrThrow(z.array(z.unknown()).min(1), steps, "invalid_option", "The script: ");
  const parseStep = (step: unknown, index: number) =>
    parseOrThrow(scriptedReply, step, "invalid_option", `Step ${index + 1} of the script: `);
  for (const [index, step] of steps.entries()) if (typeof step !== "function") parseStep(step, index);

  return new Upstream({
    async *stream(request) {
      const index = request.messages.filter(({ role }) => role === "assistant").length;
      const step = steps[index];
      if (step === undefined) {
        throw standInFault(`The scripted model has ${steps.length} replies, and was asked for reply ${index + 1}.`);
      }
      let reply: ScriptedReply;
      try {
        reply = typeof step === "function" ? await step({ output: outputIn(request.messages.at(-1)), request }) : step;
      } catch (cause) {
        throw cause instanceof UpstreamError
          ? cause
          : standInFault(`Step ${index + 1} of the script: ${messageOf(cause)}`);
      }
      const content = contentOf(parseStep(reply, index));
      yield* eventsOfReply({
        id: newId("msg"),
        type: "message",
        role: "assistant",
        model: request.model,
        content,
        stop_reason: content.some(({ type }) => type === "tool_use") ? "tool_use" : "end_turn",
        usage: {
          input_tokens: await inputTokens(request),
          output_tokens: await estimateTokens(content),
          server_tool_use: null,
        },
      });
    },
    countTokens: async (request) => ({ input_tokens: await inputTokens(request) }),
    listModels: async () => ({
      data: [modelNamed("scripted")],
      has_more: false,
      first_id: "scripted",
      last_id: "scripted",
    }),
    describeModel: async (id) => modelNamed(id),
  });
}

function contentOf({ text, code, calls = [] }: z.output<typeof replyObject>): Block[] {
  const allCalls = code === undefined ? calls : [{ name: "code_execution", input: { code } }, ...calls];
  return [
    ...(text === undefined ? [] : [{ type: "text", text }]),
    ...allCalls.map(({ name, input = {} }) => ({ type: "tool_use", id: newId("toolu"), name, input })),
  ];
}

function outputIn(message: Message | undefined): string {
  const blocks = Array.isArray(message?.content) ? message.content : [];
  const parts = blocks.flatMap(
    ({ type, content, text }) => (type === "tool_result" ? content : plainOutputIn(text)) ?? [],
  );
  return parts.map((part) => (isObject(part) ? (part.text ?? "") : part)).join("\n");
}

function inputTokens({ system, tools, messages }: MessagesRequest): Promise<number> {
  return estimateTokens([system, tools, messages]);
}

async function estimateTokens(value: unknown): Promise<number> {
  let chars = 0;
  await writePaced(value, ({ length }) => (chars += length));
  return Math.ceil(chars / CHARS_PER_TOKEN);
}

function modelNamed(id: string): ModelInfo {
  return { ...modelInfo(id), display_name: "Scripted model" };
}
