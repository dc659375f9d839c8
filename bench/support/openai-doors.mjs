// `pausingScript` through OpenAI's APIs. A door gives its first request, reads a reply, and answers a call.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { checkAnswer, LOOKUP, LOOKUP_SCHEMA, post, QUESTION } from "./conversation.mjs";

const FUNCTION = { ...LOOKUP, parameters: LOOKUP_SCHEMA };

export const RESPONSES = {
  path: "/v1/responses",
  first: {
    tools: [
      { type: "programmatic_tool_calling" },
      { type: "function", ...FUNCTION, allowed_callers: ["programmatic"] },
    ],
    input: [QUESTION],
  },
  read: ({ output }) => ({ callId: output.at(-1).call_id, text: output.at(-1).content?.[0].text }),
  answer: (_request, { id }, call_id, output) => ({
    previous_response_id: id,
    input: [{ type: "function_call_output", call_id, output }],
  }),
};

export const CHAT = {
  path: "/v1/chat/completions",
  first: { tools: [{ type: "function", function: FUNCTION }], messages: [QUESTION] },
  read: ({ choices: [{ message }] }) => ({ callId: message.tool_calls?.[0].id, text: message.content }),
  answer: ({ messages }, { choices: [{ message }] }, tool_call_id, content) => ({
    messages: [...messages, message, { role: "tool", tool_call_id, content }],
  }),
};

/** Gives the time of each exchange. */
export async function playThrough(url, door) {
  const [times, given] = [[], []];
  let request = { model: "scripted", ...door.first };
  for (;;) {
    const { status, reply, ms } = await post(url, JSON.stringify(request), door.path);
    assert.equal(status, 200, reply.error?.message);
    times.push(ms);
    const { callId, text } = door.read(reply);
    if (!callId) {
      checkAnswer(text, given);
      return times;
    }
    given.push(randomUUID());
    request = { ...request, ...door.answer(request, reply, callId, given.at(-1)) };
  }
}
