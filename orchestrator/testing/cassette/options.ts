import { z } from "zod";
import { SERVER_TOOLS } from "../../../protocol/messages.ts";
import { maskNames } from "./format.ts";
import { KEPT_FIELDS } from "./request.ts";

/** Give the same ones to a recording and to its replays. */
export interface CassetteOptions {
  /** Fields that are not compared: a request's, as `system` or `tools.description`, or a call's, as `TOOL.FIELD`. */
  ignore?: readonly string[] | undefined;
  /** Patterns of text that is not compared, or a function that rewrites each text before it is compared. */
  normalize?: readonly RegExp[] | ((text: string) => string) | undefined;
  /** Values, or patterns of values, to keep out of the file. Each has a name, and a replay may lack its value. */
  mask?: Record<string, string | RegExp | undefined> | undefined;
}

/** With any of these masked, a cassette would no longer hold messages. */
const API_WORDS = [
  ..."type text content role user assistant id name input thinking signature is_error tools code_tools".split(" "),
  ..."tool_use tool_use_id tool_result end_turn code".split(" "),
  ...KEPT_FIELDS,
  ...SERVER_TOOLS,
];

const ignoredField = z
  .string()
  .refine(
    (path) => path === "tools" || KEPT_FIELDS.has(path) || /^[^.]+(\.[^.]+)+$/.test(path),
    "is no field of a request that is compared. For a field of a tool's input, write TOOL.FIELD",
  )
  .refine((path) => !path.startsWith("messages."), "is part of the messages, where only `normalize` allows a change");

const maskRule = z
  .union(
    [z.string().min(1, "is empty"), z.instanceof(RegExp)],
    "must be a string or a RegExp, or else it masks nothing",
  )
  .superRefine((rule, context) => {
    const isIn = (word: string): boolean => (typeof rule === "string" ? word.includes(rule) : word.search(rule) >= 0);
    const word = API_WORDS.find(isIn);
    if (word) context.addIssue(`would also mask "${word}", which is a word of the API itself`);
  });

export function optionFields({ isRecording }: { isRecording: boolean }) {
  return {
    ignore: z.array(ignoredField).optional(),
    normalize: z
      .union(
        [z.array(z.instanceof(RegExp)), z.custom<(text: string) => string>((given) => typeof given === "function")],
        "must be a list of RegExps or a function",
      )
      .optional(),
    mask: z
      .record(z.string(), isRecording ? maskRule : maskRule.optional())
      .superRefine((masks, context) => {
        const [fault] = maskNames.safeParse(Object.keys(masks)).error?.issues ?? [];
        if (fault) context.addIssue(`its names: ${fault.message}`);
      })
      .optional(),
  };
}
