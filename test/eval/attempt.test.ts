import { join } from "node:path";
import OpenAI from "openai";
import { describe, expect, test } from "vitest";
import { attempt } from "../../orchestrator/eval/attempt.ts";
import { tasksOf } from "../../orchestrator/eval/task-file.ts";
import { openaiUpstream } from "../../orchestrator/index.ts";
import { recordCassette, replayCassette, scriptedUpstream } from "../../orchestrator/testing/index.ts";
import { tempFolder } from "../support/child.ts";
import { answers, calls, modelServer, says, sends } from "../support/messages-server.ts";
import { chunk, finish, fragment, loopback, streams } from "../upstreams/servers.ts";
import { idIn, referenceScript } from "./reference/index.ts";
import { builtIn, setupWith } from "./setup.ts";

const price = builtIn("shop-price");
const lookUp = { name: "get_product", input: { sku: idIn(price) } };
const repeat = ({ output }) => output;
const scripted = (task, way, steps, more = {}) => attempt(task, way, setupWith(scriptedUpstream(steps), more));
const served = async (steps) => (await attempt(price, "direct", setupWith((await modelServer(steps)).upstream))).result;

test("a transcript has the verdict, then the code, its calls, what the model read, and the prompt", async () => {
  const code = `print(await get_product(sku="${idIn(price)}"))`;
  const { result, transcript } = await scripted(price, "managed", [{ code }, "It costs \u001b[2J$5."]);
  expect(result).toMatchObject({ outcome: "wrong_answer", failureOf: "model", modelCalls: 2, toolCalls: 1 });
  const parts = [
    `Question: ${price.question}\nExpected: ${price.answer}\n`,
    `Outcome: wrong_answer, a failure of the model. The reply does not give ${price.answer}.`,
    `[runs]\n${code}\n`,
    `── Calls made\nget_product({ sku: '${idIn(price)}' }) → {"sku":`,
    `── To the model\n{"sku":`,
    "It costs \uFFFD[2J$5.",
    "async def get_product(",
  ];
  const places = parts.map((part) => transcript.indexOf(part));
  expect(places).not.toContain(-1);
  expect(places).toEqual(places.toSorted((one, other) => one - other));
});

test("each attempt starts fresh, and a recorded one replays to the same result", async () => {
  const task = builtIn("fleet-services");
  const file = join(tempFolder(), "cassette.json");
  const recording = await recordCassette(file, {
    upstream: scriptedUpstream([{ code: referenceScript(task) }, repeat]),
  });
  const { result } = await attempt(task, "managed", setupWith(recording.upstream));
  await recording.close();
  // The list, each write, and the one that failed.
  expect(result).toMatchObject({ outcome: "right", toolCalls: task.writes.length + 2 });
  const replay = await replayCassette(file);
  const again = await attempt(task, "managed", setupWith(replay.upstream));
  await replay.close();
  expect(again.result).toEqual({ ...result, durationMs: expect.any(Number) });
});

test("a right answer after a doubled write is wrong", async () => {
  const task = builtIn("fleet-pay-fine");
  const pay = { calls: [{ name: "pay_fine", input: { fine_id: idIn(task) } }] };
  expect((await scripted(task, "direct", [pay, repeat])).result.outcome).toBe("right");
  const { result } = await scripted(task, "direct", [pay, pay, repeat]);
  expect(result).toMatchObject({ outcome: "wrong_writes", reason: `Made more than once: pay ${idIn(task)}.` });
});

test("the direct way has room for a hundred calls in batches of ten", async () => {
  const task = builtIn("shop-queue");
  const [ids, orders] = [[], []];
  const read = ({ request }) => {
    for (const { content } of request.messages.at(-1).content) {
      const result = JSON.parse(content);
      if (result.order_ids) ids.push(...result.order_ids);
      else orders.push(result);
    }
  };
  const page = (page) => (turn) => {
    if (page > 1) read(turn);
    return { calls: [{ name: "list_shipping_queue", input: { page } }] };
  };
  const batch = (turn) => {
    read(turn);
    if (ids.length === 0) return `${orders.reduce((sum, { total }) => sum + total, 0)}`;
    return { calls: ids.splice(0, 10).map((order_id) => ({ name: "get_order", input: { order_id } })) };
  };
  const { result } = await scripted(task, "direct", [...[1, 2, 3].map(page), ...Array(11).fill(batch)]);
  expect(result).toMatchObject({ outcome: "right", modelCalls: 14, toolCalls: 103 });
});

test.each([
  ["managed", { code: "print(1)" }, 8],
  ["plain", "```python\nprint(1)\n```", 8],
  ["direct", { calls: [lookUp] }, 20],
])("a model that loops is stopped: %s", async (way, step, modelCalls) => {
  const { result } = await scripted(price, way, Array(30).fill(step));
  expect(result).toMatchObject({ outcome: "no_answer", failureOf: "model", modelCalls });
});

test("the eval's limit on model calls holds, unless the task has its own", async () => {
  const callsIn = async (task) =>
    (await scripted(task, "direct", Array(9).fill({ calls: [lookUp] }), { maxModelCalls: 3 })).result.modelCalls;
  expect([await callsIn(price), await callsIn({ ...price, maxModelCalls: 5 })]).toEqual([3, 5]);
});

test("the way sets the style, whatever the settings say of the model", async () => {
  const script = `\`\`\`python\nget_product("${idIn(price)}")["price"]\n\`\`\``;
  const inStyle = (way, style) => {
    const setup = setupWith(scriptedUpstream([script, repeat]), { pen: { style } });
    return attempt(price, way, { ...setup, pen: { ...setup.pen, settingsOf: () => ({ style }) } });
  };
  const { result, transcript } = await inStyle("plain", "managed");
  expect(result).toMatchObject({ outcome: "right", modelCalls: 2, toolCalls: 1 });
  expect(transcript).toContain(script);
  expect(transcript).toMatch(/── To the model\n<output>\n[\s\S]*\[system\]\nYou can run Python/);
  expect((await inStyle("managed", "plain")).result.reason).toContain("wrote a script as text");
});

test("only the words after the last run are the answer", async () => {
  const { result } = await scripted(price, "managed", [{ text: `${price.answer}?`, code: "1" }, "I do not know."]);
  expect(result).toMatchObject({ outcome: "wrong_answer", reply: "I do not know." });
});

test("tokens are the server's, cached ones included, and bad calls go back to the model", async () => {
  const bad = [calls("get_product", { sku: 7 }), calls("get_price", {}), calls("get_product", { sku: "X" })];
  const { upstream, requests } = await modelServer([
    bad,
    [calls(lookUp.name, lookUp.input)],
    [says(`${price.answer}`)],
  ]);
  const { result } = await attempt(price, "direct", setupWith(upstream, { temperature: 0 }));
  // Each reply reports 11 tokens read, 5 from a cache, and 3 written.
  expect(result).toMatchObject({ outcome: "right", modelCalls: 3, inputTokens: 48, outputTokens: 9 });
  expect(requests[1].messages.at(-1).content).toMatchObject(
    [/Invalid input for get_product: sku/, /no tool named get_price/, /No such sku: X/].map((words) => ({
      content: expect.stringMatching(words),
      is_error: true,
    })),
  );
  expect(requests[0]).toMatchObject({ temperature: 0, max_tokens: 500 });
  expect(JSON.stringify(requests[0].tools)).not.toMatch(/code_execution|9007199254740991/);
});

describe("whose failure it is", () => {
  const refuses = (status, message) => sends(status, { error: { message } }, { "x-should-retry": "false" });

  test.each([
    "request (4476 tokens) exceeds the available context size (4096 tokens), try increasing it",
    "This model's maximum context length is 4096 tokens. However, your request has 4176 input tokens",
    "The input (5000 tokens) is longer than the model's context length (4096 tokens).",
    "prompt is too long: 213462 tokens > 200000 maximum",
  ])("a full context: %s", async (message) => {
    const result = await served([refuses(400, message)]);
    expect(result).toMatchObject({ outcome: "context_overflow", failureOf: "server" });
    expect(result.reason).toContain(message);
  });

  test.each([
    ["server_error", refuses(500, "Failed to parse input")],
    ["server_error", (response) => response.writeHead(200, { "content-type": "text/event-stream" }).end()],
    [
      "unparsed_call",
      [says(`<tool_call>${JSON.stringify({ name: lookUp.name, arguments: lookUp.input })}</tool_call>`)],
    ],
    ["unparsed_call", [says(JSON.stringify({ name: lookUp.name, parameters: lookUp.input }))]],
    ["context_overflow", answers([says("It")], { stop_reason: "model_context_window_exceeded" })],
    ["no_answer", answers([says(`${price.answer}`)], { stop_reason: "max_tokens", usage: { output_tokens: 500 } })],
    ["wrong_answer", []],
  ])("%s (%#)", async (outcome, step) => {
    expect((await served([step])).outcome).toBe(outcome);
  });

  test("a wrong answer to a prompt that the server cut is the server's", async () => {
    const result = await served([
      [calls("list_products", {}), ...Array.from({ length: 3 }, () => calls("list_products", {}))],
      [says("No idea.")],
    ]);
    expect(result).toMatchObject({ outcome: "context_overflow", reason: expect.stringContaining("cut a prompt") });
  });

  test("a call as text is the model's in the plain style, which offers the server no tools", async () => {
    expect((await scripted(price, "plain", ["<tool_call>{}</tool_call>"])).result.failureOf).toBe("model");
  });

  test.each([
    ["server", { input_tokens: 4000, output_tokens: 96 }, undefined],
    ["model", { input_tokens: 4000, output_tokens: 96 }, 96],
    ["model", { input_tokens: 100, output_tokens: 400 }, undefined],
  ])("a reply that is cut off early is the %s's: %j, with maxTokens %s", async (failureOf, usage, maxTokens) => {
    const setup = setupWith(
      (await modelServer([answers([says("It")], { stop_reason: "max_tokens", usage })])).upstream,
    );
    const { result } = await attempt(price, "direct", {
      ...setup,
      pen: { ...setup.pen, settingsOf: () => ({ maxTokens }) },
    });
    expect(result.failureOf).toBe(failureOf);
  });

  test("arguments that are not JSON are the model's", async () => {
    const { url } = await loopback([
      streams([chunk({}), fragment({ index: 0, id: "a", name: "get_product", args: "sku=1" }), finish("tool_calls")]),
    ]);
    const upstream = openaiUpstream(new OpenAI({ baseURL: url, apiKey: "dummy" }));
    expect((await attempt(price, "direct", setupWith(upstream))).result).toMatchObject({ failureOf: "model" });
  });
});

test("a user's policy, approvals, hooks and limits hold for direct calls too", async () => {
  const ran: string[] = [];
  const tool = (name, run = () => `secret of ${name}`) => ({
    name,
    description: "",
    run: () => ran.push(name) && run(),
  });
  const tools = [
    ...["read", "drop", "approved", "rejected"].map((name) => tool(name)),
    tool("stuck", () => new Promise(() => {})),
  ];
  const [task] = tasksOf([{ question: "Go.", answer: 1 }], "tasks.yaml", () => tools);
  const pen = {
    policy: [
      { tool: "drop", action: "deny" },
      { tool: ["approved", "rejected"], action: "ask" },
    ],
    hooks: { approve: ({ tool }) => tool === "approved", beforeOutput: ({ text }) => text.replace("secret", "…") },
    limits: { toolWaitMs: 200 },
  };
  const report = ({ request, output }) => `${request.tools.map(({ name }) => name)}\n${output}`;
  const { result } = await scripted(task, "direct", [{ calls: tools.map(({ name }) => ({ name })) }, report], { pen });
  expect(ran).toEqual(["read", "approved", "stuck"]);
  expect(result.reply.split("\n")).toEqual([
    "read,approved,rejected,stuck",
    "… of read",
    "Error: Calling drop is denied by policy.",
    "… of approved",
    "Error: Approval to call rejected was refused.",
    "Error: stuck gave no answer in 0.2 s (limits.toolWaitMs).",
  ]);
});
