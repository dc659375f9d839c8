// What the model has of earlier turns, though the client sends back none of it.
import { expect, test } from "vitest";
import { KeyChain } from "../../orchestrator/gateway/recall/keys.ts";
import { skipAhead } from "../store/databases.ts";
import { sharedPen } from "../support/backends.ts";
import { served } from "../support/served.ts";
import { clientAt, LOOKUP, obedientModel, Talk, VARIABLES_GONE } from "./talk.ts";

const DAY = 86_400_000;
const model = obedientModel();
const pen = sharedPen({ upstream: model.upstream, code: true, limits: { lifetimeMs: DAY } });
const READ = "run print(globals().get('x'))";

let users = 0;
const talk = async (fields = {}) =>
  new Talk(clientAt("http://pen", { fetch: (await pen()).fetch }), { user: `user ${++users}`, ...fields });

test.for([false, true])(
  "calls from code are ordinary pauses, and the next turn has the variables (stream %s)",
  async (stream) => {
    const chat = await talk({ stream, tools: [LOOKUP] });
    await chat.say(
      "run import asyncio\nx = await asyncio.gather(lookup(key='a'), lookup(key='b'))\nx.append(await lookup(key='c'))",
    );
    expect(chat.completion.choices[0].finish_reason).toBe("tool_calls");
    expect(chat.messages.at(-1).tool_calls).toMatchObject([
      { type: "function", function: { name: "lookup", arguments: '{"key":"a"}' } },
      { type: "function", function: { name: "lookup", arguments: '{"key":"b"}' } },
    ]);
    await chat.send(...chat.results());
    const [retry, results] = [chat.fork(), chat.results()];
    expect((await chat.send(...results)).content).toBe("Done.");
    await retry.send(...results);
    expect(retry.completion.id).toBe(chat.completion.id);
    const before = model.requests.at(-1).messages;

    // Some clients keep nothing of the tool calls.
    if (stream) chat.messages = [chat.messages[0], chat.messages.at(-1)];
    expect(await chat.say(READ)).toBe("['A', 'B', 'C']");
    expect(model.requests.at(-1).messages.slice(0, before.length)).toEqual(before);
    expect(model.seen()).not.toContain(VARIABLES_GONE);
  },
);

test("an edited message has neither the other branch's code nor its variables, and the model is told once", async () => {
  const chat = await talk();
  await chat.say("run x = 'shared'");
  // Neither of two replies without code takes the variables.
  await chat.fork().say("Thanks.");
  await chat.say("Good.");
  expect(await chat.say("run x += ' first branch'\nprint(x)")).toBe("shared first branch");

  const edited = chat.fork(4);
  expect(await edited.say(READ)).toBe("None");
  const told = model.requests.at(-1).messages;
  expect(JSON.stringify(told[1])).toContain("x = 'shared'");
  expect(model.seen()).not.toContain("first branch");
  await edited.say("Again.");
  expect(model.requests.at(-1).messages.slice(0, told.length)).toEqual(told);
  expect(model.seen().split(VARIABLES_GONE)).toHaveLength(2);
  expect(await chat.say(READ)).toBe("shared first branch");

  const rewritten = chat.fork();
  rewritten.messages[0].content = "Something else.";
  await rewritten.say("Well?");
  expect(model.seen()).not.toContain('"tool_use"');
});

test("chats with the same words never share variables", async () => {
  const set = "run import uuid; x = uuid.uuid4()";
  const chat = await talk();
  await chat.say(set);
  const whole = chat.completion.choices[0].message;
  await chat.fork(2, { user: "someone else" }).say("Well?");
  expect(model.seen()).not.toContain('"tool_use"');

  const twin = chat.fork(0);
  await twin.say(set);
  expect(twin.messages).toEqual(chat.messages);
  await twin.say("Well?");
  expect(model.seen()).not.toContain('"tool_use"');
  expect(model.seen()).toContain(VARIABLES_GONE);

  // A client that sends its reply back whole has said which of the two it is.
  chat.messages[1] = whole;
  expect(await chat.say(READ)).toMatch(/^[\da-f-]{36}$/);
  expect(model.seen()).not.toContain("Running Python");
});

test("a pause is its user's alone, and new words in place of its results end the run", async () => {
  const chat = await talk({ tools: [LOOKUP] });
  await chat.say("run x = await lookup(key='a')");
  await expect(chat.fork(2, { user: "someone else" }).send(...chat.results())).rejects.toMatchObject({
    status: 400,
    message: expect.stringContaining("No code is waiting"),
  });
  expect((await chat.send(...chat.results(), { role: "user", content: "Never mind." })).content).toBe("Hi.");
  expect(model.seen()).toContain("Some of its calls may have been made");
  expect(model.seen()).toContain(VARIABLES_GONE);
  expect(await chat.say("And now?")).toBe("Hi.");
});

test("a failed or repeated request, a new system prompt and retrieved text all leave the variables", async () => {
  const chat = await talk();
  await chat.send(
    { role: "system", content: "It is noon." },
    { role: "user", content: '### Task: …\n<context>\n<source id="1">A</source>\n</context>\n\nrun x = 1' },
  );
  chat.messages[0].content = "It is one o'clock.";
  chat.messages[1].content = "run x = 1";
  await expect(chat.fork(3, { tools: [LOOKUP, LOOKUP] }).say(READ)).rejects.toMatchObject({ status: 400 });

  chat.client = chat.client.withOptions({ defaultHeaders: { "idempotency-key": "once" } });
  const add = "run x += 1\nprint(x)";
  expect([await chat.fork().say(add), await chat.say(add)]).toEqual(["2", "2"]);
});

test("retrieved text is known in a changed template too", async () => {
  const chat = await talk();
  await chat.say('Use these: <context><source id="1">A</source></context>\nrun x = 1');
  chat.messages[0].content = "run x = 1";
  expect(await chat.say(READ)).toBe("1");
});

test.for([(name) => `run x = 1 # ${name} <context>a</context>`, (name) => `<context>${name}</context>\nrun x = 1`])(
  "a prompt's own context tags hide no edit (%#)",
  async (prompt) => {
    const chat = await talk();
    await chat.say(prompt("first"));
    chat.messages[0].content = prompt("edited");
    expect(await chat.say("run print('x' in globals())")).toBe("False");
  },
);

test("a tool that is only direct stays so", async () => {
  const chat = await talk();
  const direct = { type: "function", function: { name: "wire", allowed_callers: ["direct"] } };
  chat.fields.tools = [LOOKUP, direct];
  expect(await chat.say("run print('lookup' in globals(), 'wire' in globals())")).toBe("True False");
});

test("the results for waiting code are refused by a model without code, and the code goes on waiting", async () => {
  const { url, server } = await served();
  const models = { upstream: model.upstream, settingsOf: (name) => ({ code: name === "m" }) };
  await server.reconfigure({ policy: [], quotas: {}, models });
  const chat = new Talk(clientAt(url), { tools: [LOOKUP] });
  await chat.say("run print(await lookup(key='a'))");
  const handedOff = chat.fork(undefined, { model: "other" }).send(...chat.results());
  await expect(handedOff).rejects.toMatchObject({ status: 400, param: "model" });
  expect((await chat.send(...chat.results())).content).toBe("A");
});

test("a reply that is stopped before any code leaves the variables, and an expired container is told of", async () => {
  const chat = await talk();
  await chat.say("run x = 1");
  const stop = new AbortController();
  model.whenAsked(() => stop.abort());
  const request = { model: "m", messages: [...chat.messages, { role: "user", content: "Hm." }], ...chat.fields };
  await expect(chat.client.chat.completions.create(request, { signal: stop.signal })).rejects.toThrow("aborted");
  chat.messages.push(request.messages.at(-1), { role: "assistant", content: "Well, I" });
  expect(await chat.say(READ)).toBe("1");

  skipAhead(2 * DAY);
  expect(await chat.say(READ)).toBe("None");
  expect(model.seen()).toContain(VARIABLES_GONE);
});

test("the keys of stored replies do not change", async () => {
  const chain = new KeyChain("scope");
  const call = (id) => ({ role: "assistant", content: [{ type: "tool_use", id, name: "f", input: {} }] });
  const keys = [];
  for (const message of [
    { role: "user", content: "Go." },
    call("toolu_01cPen7xWz4LJfaYpkV11112"),
    call("call_1"),
    { role: "assistant", content: "Done." },
  ]) {
    keys.push(await chain.add(message));
  }
  expect(keys).toMatchInlineSnapshot(`
    [
      undefined,
      "run:XxYckUmILg4QEkvF3VwR8Pvo7EUu3VK87HawHpJSyzM:toolu_01cPen7xWz4LJfaYpkV",
      "WZQE3Evh-p6-pmzzQ7sW1wNbjpfcrPa1BLoT639hWLs",
      "MdXokiPRV_-fwAirQf0goC5-TMM_aA7fCK9pAxIrrxM",
    ]
  `);
});
