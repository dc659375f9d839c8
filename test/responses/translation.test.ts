import { expect, test } from "vitest";
import { historyOf } from "../../orchestrator/gateway/responses/history.ts";
import { responseIdOf } from "../../orchestrator/gateway/responses/ids.ts";
import { ItemStream } from "../../orchestrator/gateway/responses/item-stream.ts";
import { Output } from "../../orchestrator/gateway/responses/output.ts";
import { messagesRequestOf } from "../../orchestrator/gateway/responses/request.ts";
import { parseResponseRequest } from "../../orchestrator/gateway/responses/schema.ts";
import { viewOf } from "../../orchestrator/gateway/responses/tools.ts";
import { toModelHistory } from "../../orchestrator/turn/model-history.ts";
import { eventsOfReply } from "../../protocol/events.ts";
import { calls, replyOf, says } from "../support/messages-server.ts";
import { checkShapes } from "./shapes.ts";
import { functionTool, interpreter, LOOKUP, PROGRAMS } from "./talk.ts";

async function translate(fields) {
  const request = await parseResponseRequest({ model: "m", input: "Hi.", ...fields });
  return messagesRequestOf(request, viewOf(request), await historyOf([], request.input));
}
const user = (content) => ({ role: "user", content });

test("settings become those of a Messages request, and hints are dropped", async () => {
  const schema = { type: "object" };
  const request = await translate({
    instructions: "Be brief.",
    input: [{ role: "developer", content: "In French." }, user("Hi.")],
    max_output_tokens: 50,
    temperature: 0,
    reasoning: { effort: "minimal", summary: "auto" },
    text: { format: { type: "json_schema", name: "x", schema }, verbosity: "low" },
    ...{ user: "ann", background: false, truncation: "disabled", service_tier: "flex", conversation: null },
  });
  expect(request).toEqual({
    model: "m",
    system: "Be brief.\n\nIn French.",
    messages: [user([says("Hi.")])],
    max_tokens: 50,
    temperature: 0,
    metadata: { user_id: "ann" },
    output_config: { effort: "low", format: { type: "json_schema", schema } },
  });
});

test("both code tools are one, and a program's function keeps its callers and result schema", async () => {
  const output_schema = { type: "string" };
  const both = functionTool("both", { allowed_callers: ["direct", "programmatic"], output_schema, strict: true });
  const tools = [PROGRAMS, both, interpreter(), functionTool("plain", { strict: true })];
  const input_schema = { type: "object" };
  expect(await translate({ tools, tool_choice: PROGRAMS })).toMatchObject({
    tool_choice: { type: "tool", name: "code_execution" },
  });
  expect((await translate({ tools })).tools).toEqual([
    { type: "code_execution_20250522", name: "code_execution" },
    { name: "both", input_schema, output_schema, allowed_callers: ["direct", "code_execution_20260120"] },
    { name: "plain", input_schema, strict: true },
  ]);
  const tool_choice = { type: "allowed_tools", mode: "required", tools: [{ type: "function", name: "plain" }] };
  expect(await translate({ tools, tool_choice })).toMatchObject({
    tools: [{ name: "plain" }],
    tool_choice: { type: "any" },
  });
});

test("images and files become blocks", async () => {
  const parts = [
    { type: "input_image", image_url: "data:image/png;base64,AAAA" },
    { type: "input_image", file_id: "file_1" },
    { type: "input_file", filename: "a.csv", file_data: "YSxi" },
  ];
  expect((await translate({ input: [user(parts)] })).messages[0].content).toEqual([
    { type: "image", source: { type: "base64", media_type: "image/png", data: "AAAA" } },
    { type: "image", source: { type: "file", file_id: "file_1" } },
    { type: "document", title: "a.csv", source: { type: "base64", media_type: "text/csv", data: "YSxi" } },
  ]);
});

test.each([
  [{ background: true }, "background: only false is supported"],
  [{ conversation: "conv_1" }, "conversation: not supported"],
  [{ max_tool_calls: 3 }, "max_tool_calls: not supported"],
  [{ truncation: "auto" }, 'truncation: only "disabled" is supported'],
  [{ include: ["message.output_text.logprobs"] }, "include.0: logprobs are not supported"],
  [{ tools: [{ type: "web_search" }] }, 'tools.0.type: "web_search" is not supported'],
  [{ tool_choice: { type: "mcp" } }, 'tool_choice.type: "mcp" is not supported'],
  [{ tools: [interpreter(), LOOKUP] }, 'tools.1.allowed_callers: "programmatic" needs the tool'],
  [{ tools: [PROGRAMS, LOOKUP], parallel_tool_calls: false }, "parallel_tool_calls: false is not supported"],
  [{ tools: [interpreter({ type: "auto", network_policy: { type: "allowlist" } })] }, "a sandbox has no network"],
  [{ input: [{ type: "computer_call" }] }, 'input.0.type: "computer_call" is not supported'],
  [{ input: [user([{ type: "input_audio" }])] }, 'input.0.content.0.type: "input_audio" is not supported'],
  [{ input: [user([{ type: "input_file", file_url: "https://example.com/a" }])] }, "file_url: not supported"],
  [
    { input: [{ type: "function_call", call_id: "c", name: "f", arguments: "[".repeat(300) + "]".repeat(300) }] },
    "input.0.arguments: is nested more than 200 deep",
  ],
  [{ reasoning: { mode: "pro" } }, 'reasoning.mode: only "standard" is supported'],
  [{ input: " " }, "input: must have a user message"],
  [{ input: 7 }, "input: must be a text or a list"],
])("%j is refused by name", async (fields, words) => {
  await expect(translate(fields)).rejects.toMatchObject({
    code: "invalid_request",
    message: expect.stringContaining(words),
  });
});

test("the model reads a run that callpen has not kept, from the client's items", async () => {
  const { messages } = await translate({
    input: [
      user("Add."),
      { type: "program", call_id: "call_1", code: "print(1 + 1)", fingerprint: "theirs" },
      { type: "program_output", call_id: "call_1", result: "2", status: "completed" },
      { role: "assistant", content: "Two." },
      user("Thanks."),
    ],
  });
  expect(toModelHistory(messages).slice(1, 4)).toMatchObject([
    { content: [{ type: "tool_use", input: { code: "print(1 + 1)" } }] },
    { content: [{ type: "tool_result", content: "2" }] },
    { content: [says("Two.")] },
  ]);
});

async function itemsOf(content, fields = {}) {
  const output = new Output(
    new ItemStream(responseIdOf(undefined), true),
    { code: "program", programmatic: new Set() },
    [],
  );
  for (const event of eventsOfReply(replyOf(content, fields))) await output.add(event);
  await output.end([]);
  return output.items;
}

test("a reply's calls stay in one message, though the client puts each output after its call", async () => {
  const [first, second] = await itemsOf([calls("f", {}), calls("g", {})]);
  const outputOf = ({ call_id }) => ({ type: "function_call_output", call_id, output: "" });
  const { messages } = await translate({ input: [user("Go."), first, outputOf(first), second, outputOf(second)] });
  expect(messages.map(({ content }) => content.length)).toEqual([1, 2, 2]);
});

test("thinking is a summary, and text before a call is commentary", async () => {
  const thinking = { type: "thinking", thinking: "Hm.", signature: "secret" };
  const items = await itemsOf([thinking, says("One "), says("moment."), calls("f", { n: 1 })]);
  expect(items).toMatchObject([
    { type: "reasoning", summary: [{ type: "summary_text", text: "Hm." }] },
    { type: "message", phase: "commentary", content: [{ text: "One moment." }] },
    { type: "function_call", status: "completed", arguments: '{"n":1}' },
  ]);
  expect(checkShapes(items).faults).toEqual([]);
  expect(JSON.stringify(items)).not.toContain("secret");
});
