// Messages clients that get code from `code: true`. What they share with the other doors is in behaviours.test.ts.
import { expect, test } from "vitest";
import { obedientModel } from "../chat/talk.ts";
import { sharedPen } from "../support/backends.ts";
import { Chat, callsIn, clientOf, directTool, resultIn } from "../support/messages-client.ts";

const model = obedientModel();
const pen = sharedPen({ upstream: model.upstream, code: true });

/** Like pydantic-ai in a stream, it sends back a run's result, but neither its call nor the container. */
class Forgetful extends Chat {
  async send(request) {
    const reply = await super.send({ ...request, container: undefined });
    this.messages.at(-1).content = reply.content.filter(({ type }) => type !== "server_tool_use");
    return reply;
  }
}

const begin = async () => new Forgetful(clientOf(await pen()), { tools: [directTool("lookup")] });

test("a client that drops the calls of runs can answer a pause, count tokens, and go on", async () => {
  const chat = await begin();
  expect(callsIn(await chat.say("run x = await lookup(n=1)"))).toMatchObject([{ name: "lookup", input: { n: 1 } }]);
  await chat.answer(() => "found");
  const { max_tokens: _tokens, container: _container, ...next } = chat.request("run print(x)");
  const { input_tokens: counted } = await chat.client.messages.countTokens(next);
  expect(resultIn(await chat.say("run print(x)")).stdout).toBe("found\n");
  const { system, tools, messages } = model.requests.at(-2);
  expect(counted).toBe(Math.ceil(JSON.stringify([system, tools, messages]).length / 4));

  // For another user no reply is known, and what is left of the runs must not be refused.
  chat.fields.metadata = { user_id: "another" };
  expect((await chat.say("Hello.")).content).toMatchObject([{ text: "Hi." }]);
});

test("a cache marker on a reply that is put back reaches the model, and is not kept", async () => {
  const chat = await begin();
  await chat.say("run print('marked')");
  const marked = chat.messages.at(-1).content.at(-1);
  marked.cache_control = { type: "ephemeral" };
  await chat.say("Hello.");
  expect(model.requests.at(-1).messages.at(-2).content).toMatchObject([marked]);
  delete chat.messages[1].content.at(-1).cache_control;
  await chat.say("Hello.");
  expect(JSON.stringify(model.requests.at(-1).messages)).not.toContain("cache_control");
});

test("two conversations with the same words keep their own variables", async () => {
  const chats = [await begin(), await begin()];
  for (const chat of chats) await chat.say("run import os; x = os.urandom(8).hex()");
  const seen = [];
  for (const chat of chats) seen.push(resultIn(await chat.say("run print(x)")).stdout);
  expect(seen).toEqual([expect.stringMatching(/^\w{16}\n$/), expect.stringMatching(/^\w{16}\n$/)]);
  expect(seen[0]).not.toBe(seen[1]);
});
