// The fields of each kind of object that OpenAI's service sends. A field with `?` is there only in some.
const ITEM_EVENT = "type sequence_number output_index item";
const IN_ITEM = "type sequence_number output_index item_id";

export const SHAPES: Record<string, string> = {
  response: `id object created_at completed_at? status background error incomplete_details instructions metadata model output
    usage tools tool_choice parallel_tool_calls max_output_tokens max_tool_calls previous_response_id store reasoning text
    temperature top_p top_logprobs truncation frequency_penalty? presence_penalty? moderation? prompt_cache_key
    prompt_cache_retention? safety_identifier service_tier user billing? tool_usage?`,
  message: "id type status role content phase?",
  output_text: "type text annotations logprobs",
  container_file_citation: "type container_id file_id filename start_index end_index",
  reasoning: "id type summary content? encrypted_content?",
  function_call: "id type status call_id name arguments caller?",
  program: "id type call_id code fingerprint",
  program_output: "id type status call_id result",
  code_interpreter_call: "id type status code container_id outputs",
  logs: "type logs",
  usage: "input_tokens input_tokens_details output_tokens output_tokens_details total_tokens",
  "response.created": "type sequence_number response",
  "response.in_progress": "type sequence_number response",
  "response.completed": "type sequence_number response",
  "response.output_item.added": ITEM_EVENT,
  "response.output_item.done": ITEM_EVENT,
  "response.function_call_arguments.delta": `${IN_ITEM} delta`,
  "response.function_call_arguments.done": `${IN_ITEM} arguments`,
  "response.content_part.added": `${IN_ITEM} content_index part`,
  "response.content_part.done": `${IN_ITEM} content_index part`,
  "response.output_text.delta": `${IN_ITEM} content_index logprobs delta`,
  "response.output_text.done": `${IN_ITEM} content_index logprobs text`,
};

/** OpenAI pads the deltas of a stream unless the client asks it not to. */
export const LEFT_OUT = ["obfuscation"];

const WHOLE_ITEM = ["output_item.added", "output_item.done"];
const CALL = ["output_item.added", "function_call_arguments.delta", "function_call_arguments.done", "output_item.done"];
const TEXT = ["content_part.added", "output_text.delta", "output_text.done", "content_part.done"];

/** The three streams of a program that pauses twice. */
export const PROGRAM_STREAMS = [
  [...WHOLE_ITEM, ...CALL],
  CALL,
  [...WHOLE_ITEM, "output_item.added", ...TEXT, "output_item.done"],
].map((names) => ["created", "in_progress", ...names, "completed"].map((name) => `response.${name}`));

/** Deltas in a row count as one. */
export function orderOf(events) {
  return events.map(({ type }) => type).filter((type, at, all) => type !== all[at - 1]);
}

/** The kinds of object that a response or an event holds, and each field that is missing or not expected. */
export function checkShapes(values: object[], leftOut: string[] = []) {
  const [kinds, faults] = [new Set<string>(), new Set<string>()];
  function visit(value, kind = value.object ?? value.type) {
    kinds.add(kind);
    const fields = SHAPES[kind]?.split(/\s+/) ?? [];
    for (const name of fields) if (!name.endsWith("?") && !(name in value)) faults.add(`${kind} lacks ${name}`);
    for (const name of Object.keys(value)) {
      if (![name, `${name}?`].some((each) => fields.includes(each) || leftOut.includes(each)))
        faults.add(`${kind} has ${name}`);
    }
    const { response, item, part, output, content, annotations, outputs, usage } = value;
    for (const inner of [response, item, part, output, content, annotations, outputs].flat()) if (inner) visit(inner);
    if (usage) visit(usage, "usage");
  }
  for (const value of values) visit(value);
  return { kinds: [...kinds].sort(), faults: [...faults] };
}
