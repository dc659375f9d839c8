// What a server gives along with a reply, and wants back with it.
import { describe, expect, test } from "vitest";
import { eventsOfReply } from "../../protocol/events.ts";
import { clientAt, LOOKUP, Talk } from "../chat/talk.ts";
import { testPen } from "../support/backends.ts";
import { Chat, directTool, refusalOf, typesOf } from "../support/messages-client.ts";
import { answers, replyOf, runs, says, sends, writeEvents } from "../support/messages-server.ts";
import { ask, CHAT, chunk, finish, gateway, HELLO, loopback, MESSAGES, streams } from "./servers.ts";

const serve = gateway();
const DONE = { text: "Done." };
const SIGNED = { google: { thought_signature: "c2ln+/==" } };
const code = (source: string) => ({ name: "code_execution", arguments: JSON.stringify({ code: source }) });
const calling = (...tool_calls) => streams([...tool_calls.map((call) => chunk({ tool_calls: [call] })), finish()]);

async function chatOver(api, steps, fields = {}) {
  const { url, requests } = await loopback(steps);
  return { requests, chat: new Chat(await serve(api.upstreamAt(url)), fields) };
}

/** As a client with typed blocks sends them back. */
function dropUnknownFields({ messages }: Chat) {
  const known = ["type", "id", "name", "input", "data", "text", "thinking", "signature", "tool_use_id", "content"];
  const plain = (block) => Object.fromEntries(Object.entries(block).filter(([key]) => known.includes(key)));
  messages.at(-1).content = messages.at(-1).content.map(plain);
}

describe.each([false, true])("with stream: %s", (stream) => {
  test("Gemini's signature and ids go back with their calls, within a turn and after a pause", async () => {
    const first = calling({ id: "g1", function: code("1"), extra_content: SIGNED }, { id: "g2", function: code("2") });
    const second = calling({ id: "g3", function: code("await lookup(key='a')"), extra_content: SIGNED });
    const { chat, requests } = await chatOver(CHAT, [first, second, CHAT.replies(DONE)], { stream });
    expect(typesOf(await chat.say()).at(-1)).toBe("tool_use");
    dropUnknownFields(chat);
    await chat.answer();
    const { messages } = requests[2].body;
    expect(messages.flatMap(({ tool_calls = [] }) => tool_calls).map((call) => [call.id, call.extra_content])).toEqual([
      ["g1", SIGNED],
      ["g2", undefined],
      ["g3", SIGNED],
    ]);
    expect(messages.flatMap(({ tool_call_id = [] }) => tool_call_id)).toEqual(["g1", "g2", "g3"]);
    expect(messages.slice(0, 4)).toEqual(requests[1].body.messages);
  });

  test("Kimi's id goes back with a direct call and its result", async () => {
    const id = "functions.pay:0";
    const steps = [calling({ index: 0, id, function: { name: "pay", arguments: "{}" } }), CHAT.replies(DONE)];
    const { chat, requests } = await chatOver(CHAT, steps, { stream, tools: [directTool("pay")] });
    expect((await chat.say()).content.at(-1).id).toMatch(/^toolu_\w{24}$/);
    dropUnknownFields(chat);
    await chat.answer();
    expect(requests[1].body.messages.slice(1)).toMatchObject([{ tool_calls: [{ id }] }, { tool_call_id: id }]);
  });
});

/** The assistant message that `api` gets when the reply of `step` comes back, changed by `edit`. */
async function sentBack(step, { api = CHAT, model = "m", edit = (block) => block } = {}) {
  const { url, requests } = await loopback([step, api.replies(DONE)]);
  const { content } = await ask(CHAT.upstreamAt(url));
  const messages = [...HELLO.messages, { role: "assistant", content: content.map(edit) }, ...HELLO.messages];
  await ask(api.upstreamAt(url), { model, messages });
  return requests[1].body.messages[1];
}

const GEMINI = calling({ index: 0, id: "g1", function: code("1") }, { index: 0, extra_content: SIGNED });
const THOUGHT = { type: "thinking", thinking: [says("Hm.")] };
const MISTRAL = streams([
  chunk({ content: [THOUGHT] }),
  chunk({ content: [says("H")] }),
  chunk({ content: "i." }),
  finish(),
]);

test("a signature that follows its call goes back too", async () => {
  expect((await sentBack(GEMINI)).tool_calls).toMatchObject([{ id: "g1", extra_content: SIGNED }]);
});

test.each([
  ["for another model", { model: "other" }],
  ["that was damaged", { edit: (block) => ({ ...block, data: block.data?.slice(0, -9) }) }],
])("a signature %s stays behind", async (_, how) => {
  const [call] = (await sentBack(GEMINI, how)).tool_calls;
  expect([call.id.length, call.extra_content]).toEqual([9, undefined]);
});

test("Mistral's reasoning goes back inside its content, and only to it", async () => {
  expect((await sentBack(MISTRAL)).content).toEqual([THOUGHT, says("Hi.")]);
  expect((await sentBack(MISTRAL, { model: "other" })).content).toBe("Hi.");
});

test("Claude gets neither", async () => {
  expect(typesOf(await sentBack(GEMINI, { api: MESSAGES }))).toEqual(["tool_use"]);
  expect(typesOf(await sentBack(MISTRAL, { api: MESSAGES }))).toEqual(["text"]);
});

const THINKING = { type: "thinking", thinking: "", signature: "c2ln" };

test("estimated_tokens is kept out of a thinking block, and out of a history that has it", async () => {
  const counted = [...eventsOfReply(replyOf([THINKING, runs("1")]))].map((event) =>
    event.delta?.type === "thinking_delta" ? { ...event, delta: { ...event.delta, estimated_tokens: 50 } } : event,
  );
  const steps = [(response) => writeEvents(response, counted).end(), MESSAGES.replies(DONE), MESSAGES.replies(DONE)];
  const { chat, requests } = await chatOver(MESSAGES, steps);
  expect((await chat.say()).content[0]).toEqual(THINKING);
  chat.messages.at(-1).content[0].estimated_tokens = 50;
  await chat.say();
  expect(requests.slice(1).map(({ body }) => body.messages[1].content[0])).toEqual([THINKING, THINKING]);
});

test.each([
  ["is left out", [[THINKING]], []],
  ["loses that", [[THINKING, says("So"), THINKING]], [[THINKING, says("So")]]],
  ["stays if the next message goes on from it", [[THINKING], [says("So")]], [[THINKING], [says("So")]]],
])("a reply that ends in thinking %s", async (_, given, sent) => {
  const { url, requests } = await loopback([MESSAGES.replies(DONE)]);
  const around = (replies) => [
    ...HELLO.messages,
    ...replies.map((content) => ({ role: "assistant", content })),
    ...HELLO.messages,
  ];
  await ask(MESSAGES.upstreamAt(url), { messages: around(given) });
  expect(requests[0].body.messages).toEqual(around(sent));
});

describe("once the prompt has changed under Claude's thinking", () => {
  const message =
    "messages.1.content.0: Invalid `signature` in `thinking` block. The block is bound to a different conversation.";
  const STALE = sends(400, { type: "error", error: { type: "invalid_request_error", message } });
  const DROP = { block_binding: { prefix_mismatch_behavior: "drop_block" } };

  async function afterThinking(steps, fields = {}) {
    const { chat, requests } = await chatOver(MESSAGES, [answers([THINKING, says("Hi.")]), ...steps], fields);
    await chat.say();
    return { chat, requests };
  }

  test("a chat without code goes on too, since callpen put that thinking back", async () => {
    const call = { type: "tool_use", id: "toolu_1", name: "lookup", input: { key: "a" } };
    const { url, requests } = await loopback([answers([THINKING, call]), STALE, MESSAGES.replies(DONE)]);
    const { fetch } = await testPen({ upstream: MESSAGES.upstreamAt(url) });
    const talk = new Talk(clientAt("http://pen", { fetch }), { tools: [LOOKUP] });
    await talk.say("Go.");
    expect((await talk.send(...talk.results())).content).toBe("Done.");
    expect(requests[2].body.thinking).toMatchObject(DROP);
  });

  test.each([
    [undefined, { type: "adaptive", ...DROP }],
    [
      { type: "adaptive", display: "omitted" },
      { type: "adaptive", display: "omitted", ...DROP },
    ],
  ])(
    "with the thinking %j, the server is told to drop the stale blocks, and the log says so",
    async (thinking, sent) => {
      const { chat, requests } = await afterThinking([STALE, MESSAGES.replies(DONE)], { thinking });
      const reply = await chat.send(chat.request("Go on."), { headers: { "anthropic-beta": "other-1" } });
      expect(reply.content).toMatchObject([DONE]);
      expect(requests[2].body).toEqual({ ...requests[1].body, thinking: sent });
      expect(requests[2].headers["anthropic-beta"]).toBe("other-1,thinking-binding-controls-2026-08-01");
      expect(serve.warnings()).toMatchObject([{ msg: expect.stringContaining("without that thinking") }]);
    },
  );

  test("with thinking off, the blocks are left out and it stays off", async () => {
    const thinking = { type: "disabled" };
    const { chat, requests } = await afterThinking([STALE, MESSAGES.replies(DONE)], { thinking });
    await chat.say();
    expect([requests[2].body.thinking, typesOf(requests[2].body.messages[1])]).toEqual([thinking, ["text"]]);
  });

  test("tokens can still be counted", async () => {
    const { chat } = await afterThinking([STALE, sends(200, { input_tokens: 9 })]);
    const { model, tools, messages } = chat.request("Go on.");
    expect(await chat.client.messages.countTokens({ model, tools, messages })).toEqual({ input_tokens: 9 });
  });

  test.each([
    [
      "has asked for the error",
      { thinking: { type: "adaptive", block_binding: { prefix_mismatch_behavior: "error" } } },
      1,
    ],
    ["uses no code, and so made the change itself", { tools: [directTool("pay")] }, 1],
    ["is refused again", {}, 2],
  ])("a client that %s gets the error", async (_, fields, tries) => {
    const { chat, requests } = await afterThinking([STALE, STALE], fields);
    expect(await refusalOf(chat.say())).toMatchObject({ status: 400, message });
    expect(requests).toHaveLength(1 + tries);
  });
});
