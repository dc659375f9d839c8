import { copyFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { recordCassette, replayCassette } from "../../orchestrator/testing/index.ts";
import { refusalOf } from "../support/messages-client.ts";
import { fails, modelServer, runs, says } from "../support/messages-server.ts";
import { echo, tool } from "../support/tools.ts";
import { answerOf, callOn, cassettePath, chatOn } from "./flow.ts";

/** Each question is a conversation of its own. */
async function asking(opening, questions: string[], fields = {}) {
  const cassette = await opening;
  const chat = await chatOn(cassette, fields);
  const answers = [];
  for (const content of questions) {
    const request = { ...chat.request(), container: undefined, messages: [{ role: "user", content }] };
    answers.push(await answerOf(chat.send(request)));
  }
  await cassette.close();
  return answers;
}

test("only what is new reaches the model and the handlers, and what a run leaves out is kept", async () => {
  let handled = 0;
  const tools = [tool("count", () => ++handled)];
  const steps = (n) => [[runs(`print(await count(n=${n}))`)], [says(`Answer ${n}.`)]];
  const { upstream, requests } = await modelServer([...steps(1), ...steps(2)]);
  const path = cassettePath();
  const adding = () => recordCassette(path, { upstream, tools, onlyNew: true });
  await asking(adding(), ["One?"]);
  expect(await asking(adding(), ["Two?"])).toEqual(["Answer 2."]);
  expect(await asking(replayCassette(path), ["Two?"])).toEqual(["Answer 2."]);

  expect(await asking(adding(), ["Two?", "One?"])).toEqual(["Answer 2.", "Answer 1."]);
  expect([requests.length, handled]).toEqual([4, 2]);
  await expect((await replayCassette(path)).close()).rejects.toThrow("exchange 0, exchange 1, exchange 2");
});

test("a changed host tool is recorded anew, with the replies that name it and no others", async () => {
  const steps = (name) => [[runs(`x = 1\n${name}_ = await ${name}()`)], [says(`By ${name}.`)]];
  const { upstream, requests } = await modelServer([[says("Hi.")], ...steps("echo"), ...steps("mirror")]);
  const path = cassettePath();
  await asking(recordCassette(path, { upstream, tools: [echo] }), ["Hi?", "How?"]);
  const tools = [{ ...echo, name: "mirror" }];
  await asking(recordCassette(path, { upstream, tools, onlyNew: true }), ["Hi?", "How?"]);
  expect(requests).toHaveLength(5);
  expect(await asking(replayCassette(path, { tools }), ["Hi?", "How?"])).toEqual(["Hi.", "By mirror."]);
});

test("the real model gets no replayed thinking that a mask has changed", async () => {
  const thought = (thinking) => ({ type: "thinking", thinking, signature: "c2ln" });
  const first = [thought("Write to ann@example.com."), thought("Be brief."), says("Sent.")];
  const { upstream, requests } = await modelServer([first, [says("Bye.")]]);
  const [path, mask] = [cassettePath(), { email: /\w+@example\.com/ }];
  async function talk(opening, questions) {
    const cassette = await opening;
    const chat = await chatOn(cassette);
    for (const question of questions) await chat.say(question);
    await cassette.close();
  }
  await talk(recordCassette(path, { upstream, mask }), ["Send it."]);
  await talk(recordCassette(path, { upstream, mask, onlyNew: true }), ["Send it.", "Thanks."]);
  expect(requests[1].messages[1].content).toEqual(first.slice(1));
  await talk(replayCassette(path, { mask }), ["Send it.", "Thanks."]);
});

test("a failure that no retry mended is asked again", async () => {
  const { upstream } = await modelServer([[says("Hi.")], fails(400, "no_credit"), [says("Bye.")]]);
  const path = cassettePath();
  const first = await recordCassette(path, { upstream });
  const chat = await chatOn(first);
  await chat.say();
  await refusalOf(chat.say());
  await first.close();
  for (const cassette of [() => recordCassette(path, { upstream, onlyNew: true }), () => replayCassette(path)]) {
    const opened = await cassette();
    const again = await chatOn(opened);
    expect([await answerOf(again.say()), await answerOf(again.say())]).toEqual(["Hi.", "Bye."]);
    await opened.close();
  }
});

test("with nothing new, a cassette of version 1 stays as it is", async () => {
  const original = join(import.meta.dirname, "../../examples/offline-tests/stock.cassette.json");
  const { default: tools } = await import("../../examples/offline-tests/tools.mjs");
  const path = cassettePath();
  copyFileSync(original, path);
  const cassette = recordCassette(path, { tools, onlyNew: true });
  await asking(cassette, ["How many pens do we have?"], { model: "any-model", max_tokens: 1024 });
  expect(readFileSync(path, "utf8")).toBe(readFileSync(original, "utf8"));
});

test("a real handler gets no stand-in, and nothing is added without the cassette's masks", async () => {
  const tools = [tool("find", ({ to }) => to ?? "ann@shop.example")];
  const [path, mask] = [cassettePath(), { email: /\w+@[\w.]+/ }];
  const first = await recordCassette(path, { tools, mask });
  await callOn(first, {});
  await first.close();
  await expect(recordCassette(path, { tools, onlyNew: true })).rejects.toThrow("mask: it lacks email");

  const second = await recordCassette(path, { tools, mask, onlyNew: true });
  await expect(callOn(second, { to: await callOn(second, {}) })).rejects.toThrow("not in the cassette");
  expect(await callOn(second, { to: "bob@shop.example" })).toBe("bob@shop.example");
  await expect(second.close()).rejects.toThrow("A new call to find cannot be made, since it has __email_1__");
  expect(JSON.parse(readFileSync(path, "utf8")).calls.map(({ text }) => text)).toEqual(["__email_1__", "__email_2__"]);
});
