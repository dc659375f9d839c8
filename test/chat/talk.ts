// A model that does as it is told, and a chat as a front end holds it.
import OpenAI from "openai";
import { scriptedUpstream } from "../../orchestrator/testing/index.ts";

export const VARIABLES_GONE = "Variables and files from earlier code are gone";

const textsOf = ({ content }) => (typeof content === "string" ? [content] : content.flatMap(({ text }) => text ?? []));

/** To `run CODE` it runs the code, and then says what that printed, or "Done.". To anything else it says "Hi.". */
export function obedientModel() {
  const requests = [];
  const listeners = [];
  function reply({ request, output }) {
    listeners.pop()?.();
    requests.push(request);
    if (output) return output === "[no output]" ? "Done." : output;
    const code = textsOf(request.messages.at(-1)).flatMap((text) => /^run (.*)/ms.exec(text)?.[1] ?? [])[0];
    return code ? { code } : "Hi.";
  }
  return {
    upstream: scriptedUpstream(Array(60).fill(reply)),
    seen: () => JSON.stringify(requests.at(-1)),
    requests,
    whenAsked: (listener) => listeners.push(listener),
  };
}

export const clientAt = (url: string, options = {}) =>
  new OpenAI({ baseURL: `${url}/v1`, apiKey: "any", maxRetries: 0, ...options });

export const LOOKUP = {
  type: "function",
  function: { name: "lookup", parameters: { type: "object", properties: { key: { type: "string" } } } },
};

/** It sends back as little as a client may: no reasoning, trimmed text, and no text beside tool calls. */
export class Talk {
  constructor(client: OpenAI, fields = {}, messages = []) {
    Object.assign(this, { client, fields, messages });
  }

  /** A copy that goes on from the first `length` messages. */
  fork(length = this.messages.length, fields = {}) {
    return new Talk(this.client, { ...this.fields, ...fields }, structuredClone(this.messages.slice(0, length)));
  }

  async send(...added) {
    const request = { model: "m", messages: [...this.messages, ...added], ...this.fields };
    const { completions } = this.client.chat;
    this.completion = await (request.stream
      ? completions.stream(request).finalChatCompletion()
      : completions.create(request));
    const { content, tool_calls } = this.completion.choices[0].message;
    const reply = tool_calls?.length ? { content: null, tool_calls } : { content: content.trim() };
    this.messages.push(...added, { role: "assistant", ...reply });
    return this.messages.at(-1);
  }

  async say(content) {
    return (await this.send({ role: "user", content })).content;
  }

  /** A result for each call of the last reply: its `key`, in capitals. */
  results() {
    return this.messages.at(-1).tool_calls.map(({ id, function: call }) => ({
      role: "tool",
      tool_call_id: id,
      content: JSON.parse(call.arguments).key.toUpperCase(),
    }));
  }
}
