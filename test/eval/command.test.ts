import { once } from "node:events";
import { readdirSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { expect, test } from "vitest";
import { callpen, folderWith, OWN_FAILURE, refusalOfCommand, SANDBOX, start } from "../cli/program.ts";
import { cannedServer, listing } from "../mcp/servers.ts";
import { SLOW } from "../support/slow.ts";
import { CHAT, loopback } from "../upstreams/servers.ts";
import { builtIn } from "./setup.ts";

const chatAt = (url: string) => ["--upstream", url, "--upstream-type", "openai", "--model", "org/m", ...SANDBOX];

test("Ctrl-C keeps what is done, and the same command goes on to the report", SLOW, async () => {
  const says = (text) => CHAT.replies({ text });
  const right = says(`$${builtIn("shop-price").answer}`);
  const { url, requests } = await loopback([says("Hi."), right, CHAT.begin, says("Hi."), says("<tool_call>{}")]);
  const cwd = folderWith();
  const args = ["eval", ...chatAt(url), "--only", "shop-price,shop-stock", "--ways", "direct"];
  const first = start(cwd, args);
  await expect.poll(() => requests.length).toBe(3);
  first.child.kill("SIGINT");
  expect(await first.ended).toMatchObject({ code: 130, stdout: "" });
  expect(first.output.stderr).toMatch(/\[1\/2\] direct shop-price: right, .*\n.*1 of 2 results are in callpen-eval/);
  expect(readdirSync(join(cwd, "callpen-eval/org_m/direct"))).toEqual(["shop-price.json", "shop-price.txt"]);

  const { code, stdout, stderr } = await callpen(cwd, args);
  expect(code).toBe(0);
  expect(stderr).toContain("[2/2] direct shop-stock: unparsed_call (the server's failure)");
  expect(stdout).toMatch(/^direct +1\/2 \(50%\) +0 +1 +2 +20 +10 /m);
  expect(stdout).toContain("Turn on its tool parser");
});

test("a user's tasks call the user's MCP tools in each way, with a warning, and --json has only JSON", async () => {
  const count = { name: "crm_count" };
  const cwd = folderWith({
    "tasks.yaml": "- question: How many?\n  answer: 4711",
    "tools.mjs": 'console.log("loaded"); export default [];',
    "mcp.json": {
      mcpServers: {
        crm: cannedServer({ ...listing("count"), "tools/call": { content: [{ type: "text", text: "4711" }] } }),
      },
    },
  });
  const reply = (text, ...calls) => CHAT.replies({ text, calls: calls.map((call) => ({ args: "{}", ...call })) });
  const repeat = (response, { messages }) => reply(/\d+/.exec(JSON.stringify(messages.at(-1).content))?.[0])(response);
  const code = "print(await crm_count())";
  const { url } = await loopback([
    reply("Hi."),
    ...[reply("", count), repeat],
    ...[reply("", { name: "code_execution", args: JSON.stringify({ code }) }), repeat],
    ...[reply("```python\ncrm_count()\n```"), repeat],
  ]);
  const own = ["--tasks", "tasks.yaml", "--tools", "tools.mjs", "--mcp", "mcp.json", "--out", "out", "--json"];
  const { stdout, stderr } = await callpen(cwd, ["eval", ...chatAt(url), ...own]);
  expect(stderr).toContain("your tools are really called");
  expect(JSON.parse(stdout)).toMatchObject({
    model: "org/m",
    folder: "out",
    ways: ["direct", "managed", "plain"].map((way) => ({ way, shareRight: 1, modelCalls: 2, inputTokens: 20 })),
    recommendation: { way: "direct" },
    results: Array(3).fill({ task: "task-1", outcome: "right", toolCalls: 1 }),
  });
});

test("a server that is down is named as the cause", async () => {
  const server = createServer((socket) => socket.resetAndDestroy());
  await once(server.listen(0, "127.0.0.1"), "listening");
  const cwd = folderWith();
  const ended = await callpen(cwd, ["eval", ...chatAt(`http://127.0.0.1:${server.address().port}`)]);
  server.close();
  expect(ended).toMatchObject({ code: OWN_FAILURE, stdout: "" });
  expect(ended.stderr).toMatch(/^callpen: No task was run, .* could not be reached: .*ECONNRESET/m);
  expect(readdirSync(cwd)).toEqual([]);
});

test("a user's tasks are refused without the user's tools", async () => {
  const cwd = folderWith({ "tasks.yaml": [{ question: "Q?", answer: 1 }], "script.json": ["Hi."] });
  const { code, stderr } = await callpen(cwd, ["eval", "--script", "script.json", ...SANDBOX, "--tasks", "tasks.yaml"]);
  expect({ code, stderr }).toEqual({ code: OWN_FAILURE, stderr: expect.stringContaining("need your own tools") });
});

test.each([
  [["--tools", "tools.mjs"], "--tools, --mcp and --openapi go with --tasks FILE"],
  [["--style", "plain"], "write --ways plain"],
  [["--max-model-calls", "0"], "--max-model-calls: "],
  [["--temperature", "hot"], "--temperature: must be a number"],
])("flags that make no sense are refused: %j", async (flags, words) => {
  const cwd = folderWith({ "script.json": ["Hi."] });
  expect(await refusalOfCommand(cwd, ["eval", "--script", "script.json", ...SANDBOX, ...flags])).toContain(words);
});
