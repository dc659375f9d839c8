// The shapes of chat completions, as the openai package reads them. No code runs here.
import { describe, expect, test } from "vitest";
import { routedUpstream } from "../../orchestrator/upstreams/router.ts";
import { Upstream } from "../../orchestrator/upstreams/upstream.ts";
import { sharedPen } from "../support/backends.ts";
import { answers, calls, fails, modelServer, says, writeEvents } from "../support/messages-server.ts";
import { eventsOf } from "../upstreams/servers.ts";
import { clientAt, LOOKUP, Talk } from "./talk.ts";

let current: Upstream;
const pen = sharedPen({ upstream: new Upstream({ stream: (...given) => Upstream.modelOf(current).stream(...given) }) });
const HELLO = { model: "m", messages: [{ role: "user", content: "Hello." }] };

async function chatWith(...steps) {
  const model = await modelServer(steps);
  current = model.upstream;
  const client = clientAt("http://pen", { fetch: (await pen()).fetch });
  return { model, client, create: (fields = {}) => client.chat.completions.create({ ...HELLO, ...fields }) };
}

async function chunksOf(stream) {
  const chunks = [];
  for await (const chunk of await stream) chunks.push(chunk);
  return chunks;
}

test("a request is translated, with the fields that front ends send", async () => {
  const { model, create } = await chatWith([says("Hi.")]);
  const call = { id: "call_1", type: "function", function: { name: "lookup", arguments: "" } };
  const file = { filename: "a.csv", file_data: Buffer.from("é,1").toString("base64") };
  await create({
    messages: [
      { role: "developer", content: "Be brief." },
      { role: "user", name: "ann", content: [{ type: "image_url", image_url: { url: "data:image/png;base64,AAAA" } }] },
      { role: "user", content: [{ type: "file", file }] },
      {
        role: "assistant",
        content: "<think>Hm.</think>\nSee.\n\n![a\\].png](http://x/download?token=a-b)",
        tool_calls: [call],
      },
      { role: "tool", tool_call_id: "call_1", content: "" },
      { role: "system", content: [{ type: "text", text: "It is noon." }] },
    ],
    ...{ tools: [LOOKUP], tool_choice: "required", parallel_tool_calls: false, reasoning_effort: "minimal" },
    ...{ stop: "END", user: "ann", temperature: 0, presence_penalty: 0.5, seed: 1, n: 1, logit_bias: {}, audio: null },
  });
  expect(model.requests[0]).toEqual({
    model: "m",
    system: "Be brief.\n\nIt is noon.",
    messages: [
      {
        role: "user",
        content: [
          { type: "image", source: { type: "base64", media_type: "image/png", data: "AAAA" } },
          { type: "document", title: "a.csv", source: { type: "text", media_type: "text/plain", data: "é,1" } },
        ],
      },
      { role: "assistant", content: [says("See."), calls("lookup", {}, "call_1")] },
      { role: "user", content: [{ type: "tool_result", tool_use_id: "call_1", content: "" }] },
    ],
    tools: [{ name: "lookup", input_schema: LOOKUP.function.parameters }],
    tool_choice: { type: "any", disable_parallel_tool_use: true },
    output_config: { effort: "low" },
    ...{ stop_sequences: ["END"], metadata: { user_id: "ann" }, temperature: 0, max_tokens: 8192, stream: true },
  });
});

const USAGE = {
  prompt_tokens: 16,
  completion_tokens: 3,
  total_tokens: 19,
  prompt_tokens_details: { cached_tokens: 5 },
};

describe.for([false, true])("with stream %s", (stream) => {
  test("a direct call has its arguments, and the model gets its thinking back", async () => {
    const thinking = { type: "thinking", thinking: "Hm.", signature: "signed" };
    const { model, client } = await chatWith(
      [thinking, says("One moment."), calls("lookup", { key: "a" })],
      [says("A.")],
    );
    const chat = new Talk(client, {
      stream,
      tools: [LOOKUP],
      ...(stream && { stream_options: { include_usage: true } }),
    });
    await chat.say("Go.");
    const tool_calls = [{ type: "function", function: { name: "lookup", arguments: '{"key":"a"}' } }];
    expect(chat.completion).toMatchObject({
      id: expect.stringMatching(/^chatcmpl-/),
      object: "chat.completion",
      model: "m",
      choices: [
        { finish_reason: "tool_calls", message: { content: "One moment.", reasoning_content: "Hm.", tool_calls } },
      ],
      usage: USAGE,
    });
    expect((await chat.send(...chat.results())).content).toBe("A.");
    expect(model.requests[1].messages[1].content[0]).toEqual(thinking);
  });

  test("an upstream's error has OpenAI's shape, and keeps its advice", async () => {
    const { create } = await chatWith(fails(429, "rate_limit_error", { "retry-after": "17" }));
    const error = await create({ stream }).catch((thrown) => thrown);
    expect(error).toMatchObject({
      status: 429,
      code: "rate_limit_exceeded",
      requestID: expect.stringMatching(/^req_/),
    });
    expect([error.headers.get("retry-after"), Object.keys(error.error)]).toEqual([
      "17",
      ["message", "type", "param", "code"],
    ]);
  });
});

test.for([
  ["end_turn", "stop"],
  ["stop_sequence", "stop"],
  ["max_tokens", "length"],
  ["refusal", "content_filter"],
])("the stop reason %s finishes as %s", async ([stop_reason, finish_reason]) => {
  const { create } = await chatWith(answers([says("Hi.")], { stop_reason }));
  expect((await create()).choices[0].finish_reason).toBe(finish_reason);
});

test("a stream has usage only if asked, ends in [DONE], and fails with an error that the SDK throws", async () => {
  const broken = (response) => writeEvents(response, eventsOf({ text: "Hm" }).slice(0, 3)).end();
  const { create } = await chatWith([says("Hi.")], [says("Hi.")], broken);
  const text = await (await create({ stream: true }).asResponse()).text();
  expect([text.includes("usage"), text.endsWith('"stop"}]}\n\ndata: [DONE]\n\n')]).toEqual([false, true]);
  const chunks = await chunksOf(create({ stream: true, stream_options: { include_usage: true } }));
  expect(chunks.map(({ usage }) => usage)).toEqual([null, null, null, USAGE]);
  expect(chunks.at(-1).choices).toEqual([]);
  await expect(chunksOf(create({ stream: true }))).rejects.toMatchObject({ type: "server_error" });
});

const saying = (part) => ({ messages: [{ role: "user", content: [part] }] });
const calling = (text) => ({
  messages: [
    ...HELLO.messages,
    { role: "assistant", tool_calls: [{ id: "a", function: { name: "f", arguments: text } }] },
  ],
});

test.for([
  ["n", { n: 2 }],
  ["logprobs", { logprobs: true }],
  ["functions", { functions: [] }],
  ["web_search_options", { web_search_options: {} }],
  ["tools.0.type", { tools: [{ type: "custom", custom: { name: "a" } }] }],
  ["tool_choice", { tool_choice: { type: "allowed_tools" } }],
  ["messages", { messages: [] }],
  ["messages.0.role", { messages: [{ role: "function", content: "" }] }],
  ["messages.0.content", { messages: [{ role: "user", content: Array(10_001).fill(0) }] }],
  ["messages.0.content.0.type", saying({ type: "input_audio" })],
  ["messages.0.content.0.image_url.url", saying({ type: "image_url", image_url: { url: "file:///a.png" } })],
  ["messages.0.content.0.file", saying({ type: "file", file: { file_data: "not base64!" } })],
  ["messages.1.function_call", { messages: [...HELLO.messages, { role: "assistant", function_call: { name: "f" } }] }],
  ["tools.0.allowed_callers", { tools: [{ ...LOOKUP, allowed_callers: ["direct"] }] }],
  [
    "tools.0.function.allowed_callers.0",
    { tools: [{ ...LOOKUP, function: { name: "f", allowed_callers: ["code"] } }] },
  ],
  ["messages.1.tool_calls.0.function.arguments", calling(`${'{"a":'.repeat(300)}1${"}".repeat(300)}`)],
])("a 400 names %s", async ([param, fields]) => {
  const { create } = await chatWith();
  await expect(create(fields)).rejects.toMatchObject({ status: 400, type: "invalid_request_error", param });
});

test.for(['{"s":"ab', "[1]"])("a call with the arguments %s may be sent back", async (text) => {
  const { model, create } = await chatWith([says("Hi.")]);
  await create({ messages: [...calling(text).messages, { role: "tool", tool_call_id: "a", content: "No JSON." }] });
  expect(model.requests[0].messages[1].content[0].input).toEqual({ invalid_arguments: text });
});

test("a model that is not there has OpenAI's code for that", async () => {
  current = routedUpstream([]);
  const reply = clientAt("http://pen", { fetch: (await pen()).fetch }).chat.completions.create(HELLO);
  await expect(reply).rejects.toMatchObject({ status: 404, code: "model_not_found" });
});

test("a route that callpen lacks is a 404 in OpenAI's shape", async () => {
  const { client } = await chatWith();
  const error = await client.embeddings.create({ model: "m", input: "a" }).catch((thrown) => thrown);
  expect([error.status, error.error.param, error.error.type]).toEqual([404, null, "invalid_request_error"]);
});
