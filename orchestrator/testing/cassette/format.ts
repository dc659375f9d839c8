// The cassette file. Users keep these in their repositories, so every later release must read every earlier version.
import { z } from "zod";
import { HTTP_METHODS } from "../../tools/define.ts";

export const FORMAT = "callpen-cassette";
/** Version 2 added `masked`, `optional`, and `code_tools` among the settings. */
export const VERSION = 2;

const object = z.record(z.string(), z.unknown());
const block = z.looseObject({ type: z.string() });
const message = z.strictObject({ role: z.string(), content: z.array(block) });
/** The last run that recorded only what was new did not use it, so a replay need not either. */
const optional = z.literal(true).optional();

export const maskNames = z
  .array(z.string().regex(/^[A-Za-z]\w*$/, "must be a letter, then letters, digits or _"))
  .max(100);

const exchange = z
  .strictObject({
    route: z.enum(["messages", "count_tokens", "models", "model"]),
    /** An earlier exchange, whose messages come before these. It keeps the file linear in the conversation. */
    continues: z.int().nonnegative().optional(),
    /** The rest of the request. Absent if it is that of `continues`. */
    settings: object.optional(),
    messages: z.array(message),
    /** A model's reply. With a `failure`, as much of it as had come. */
    reply: z.looseObject({ content: z.array(block), usage: object }).optional(),
    /** The answer of any other route. */
    answer: object.optional(),
    failure: z.strictObject({ status: z.int().min(400).max(599), type: z.string() }).optional(),
    optional,
  })
  .refine(({ route, reply, answer, failure }) => failure ?? (route === "messages" ? reply : answer), "has no reply");

const toolDefinition = z.strictObject({
  name: z.string(),
  description: z.string(),
  input: object,
  output: object.optional(),
  deferLoading: z.boolean().optional(),
  area: z.string().optional(),
  /** So that the policy decides in a replay as it did in the recording. */
  readOnly: z.boolean().optional(),
  method: z.enum(HTTP_METHODS).optional(),
});

/** `input` is what the code sent. The outcomes: its result, its handler's error, its schema's complaint, or nothing. */
const call = z
  .strictObject({
    tool: z.string(),
    input: object,
    outcome: z.enum(["answered", "failed", "refused", "unanswered"]),
    text: z.string().optional(),
    /** Present if the result was bytes, which `text` spells in this encoding. */
    encoding: z.enum(["utf8", "latin1"]).optional(),
    optional,
  })
  .refine(({ outcome, text }) => outcome === "unanswered" || text !== undefined, "has no text");

export const recordingSchema = z
  .strictObject({
    format: z.literal(FORMAT),
    // Version 1 is version 2 with none of the additions.
    version: z.literal([1, VERSION]).transform(() => VERSION),
    /** The names of the masks that it was written with. A numeric stand-in holds a position in this list. */
    masked: maskNames.optional(),
    tools: z.array(toolDefinition),
    exchanges: z.array(exchange),
    calls: z.array(call),
  })
  .refine(
    ({ exchanges }) => exchanges.every(({ continues = -1 }, index) => continues < index),
    "an exchange continues one that does not come before it",
  );

export type Recording = z.output<typeof recordingSchema>;
export type Exchange = z.output<typeof exchange>;
export type RecordedMessage = z.output<typeof message>;
export type RecordedTool = z.output<typeof toolDefinition>;
export type RecordedCall = z.output<typeof call>;
