// What the model and the operator are told when the model goes wrong.
import { expect, test } from "vitest";
import { sharedContainer } from "../support/backends.ts";
import { recordLogs } from "../support/logs.ts";
import { CODE_TOOL, chatWith, clientTool, directTool, refusalOf, typesOf } from "../support/messages-client.ts";
import { calls, says } from "../support/messages-server.ts";
import { echo, hang, tool } from "../support/tools.ts";

const run = sharedContainer({ tools: [echo, hang, tool("pay", () => "paid")] });

test.each([
  [
    "names each call with its input",
    'await pay(to="A", n=[1]); await pay(to="B"); await echo(); 1 / 0',
    '[Tool calls that finished: pay(to="A", n=[1]), pay(to="B"), echo().]',
  ],
  [
    "shows how far a long loop came",
    "for n in range(200): await pay(n=n)\nraise SystemExit(3)",
    "[Tool calls that finished: pay(n=0), 198 more calls, pay(n=199).]",
  ],
  ["leaves a long value out whole", 'await pay(note="x" * 999, to="A"); 1 / 0', 'pay(note=…, to="A").]'],
  [
    "names a call that was started and not waited for",
    "task = asyncio.create_task(hang(n=1)); await echo(); 1 / 0",
    "[Tool calls that finished: echo(). Calls whose outcome is unknown: hang(n=1).]",
  ],
])("a run that fails %s", async (_name, code, notice) => {
  expect((await run(code)).stderr).toContain(notice);
});

test("a run that ends well, or made no call, has no such notice", async () => {
  expect((await run("await pay()")).stderr).toBe("");
  expect((await run("1 / 0")).stderr).toMatch(/division by zero\n$/);
});

test("a call of a tool that nobody offered goes back to the model, and not to the client", async () => {
  const { chat, model } = await chatWith([[calls("python", { code: "1" })], [says("Sorry.")]]);
  expect(typesOf(await chat.say())).toEqual(["server_tool_use", "code_execution_tool_result", "text"]);
  expect(model.requests[1].messages.slice(1)).toMatchObject([
    { content: [{ name: "python", input: { code: "1" } }] },
    { content: [{ is_error: true, content: expect.stringContaining("There is no tool named python.") }] },
  ]);
});

test("a call or a script that the model wrote as text gets a log line that names the cure", async () => {
  const { logger, lines } = recordLogs();
  const replies = ['<tool_call>{"name": "SECRET"}</tool_call>', "```python\nlookup(SECRET)\n```", "```python\n1\n```"];
  const { chat } = await chatWith(
    replies.map((text) => [says(text)]),
    { logger },
  );
  for (const _ of replies) await chat.say();
  const warnings = lines.map(({ msg }) => msg).filter((msg) => msg.includes("--style plain"));
  expect(warnings).toEqual([expect.stringContaining("--tool-call-parser"), expect.stringContaining("nothing ran")]);
  expect(JSON.stringify(lines)).not.toContain("SECRET");
});

test("a client tool's output_schema is shown as its return type, and never sent upstream", async () => {
  const output_schema = { type: "array", items: { type: "integer" } };
  const direct = { ...directTool("ask"), output_schema };
  const { chat, model } = await chatWith([[says("A.")], [says("B.")]]);
  for (const tools of [[direct], [CODE_TOOL, clientTool("lookup", { output_schema }), direct]]) {
    chat.fields = { tools };
    await chat.say();
  }
  expect(model.requests[1].tools[0].description).toContain("Returns JSON: list[int]");
  expect(JSON.stringify(model.requests)).not.toContain("output_schema");
  chat.fields = { tools: [clientTool("lookup", { output_schema: "list" })] };
  expect((await refusalOf(chat.say())).message).toContain("tools.0.output_schema");
});

test("a cache marker never moves onto a deferred tool", async () => {
  const cache_control = { type: "ephemeral" };
  const rare = { type: "web_search_20250305", name: "web_search", defer_loading: true };
  const tools = [CODE_TOOL, rare, clientTool("lookup", { cache_control })];
  const { chat, model } = await chatWith([[says("A.")]], {}, { tools });
  await chat.say();
  expect(model.requests[0].tools.slice(-2).map((each) => each.cache_control)).toEqual([cache_control, undefined]);
});
