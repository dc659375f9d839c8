import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, statSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { expect, onTestFinished, test } from "vitest";
import { bareEnvironment } from "../../scripts/support/serve.mjs";
import { CLI, callpen, folderWith, SANDBOX } from "../cli/program.ts";
import { cannedServer, listing } from "./servers.ts";

const FILES = {
  "tools.mjs": `import { writeFileSync } from "node:fs";
    console.log("loading");
    export default [
      { name: "add", description: "Adds.", run({ a, b }) { process.stdout.write("adding"); return a + b; } },
      { name: "mark", description: "", run: () => writeFileSync("marked", "") },
    ];`,
  "config.json": { policy: [{ tool: "mark", action: "deny" }] },
  "mcp.json": {
    mcpServers: { s: cannedServer({ ...listing("t"), "tools/call": { content: [{ type: "text", text: "ok" }] } }) },
  },
};
const ARGS = [CLI, "mcp", ...SANDBOX, "--tools", "tools.mjs", "--mcp", "mcp.json", "--limit", "idleMs=1"];

test("one code tool reaches every host tool, keeps its variables, and is interrupted by a cancellation", async () => {
  const cwd = folderWith(FILES);
  const client = new Client({ name: "test", version: "1" });
  onTestFinished(() => client.close());
  const env = bareEnvironment();
  await client.connect(new StdioClientTransport({ command: process.execPath, args: ARGS, cwd, env, stderr: "ignore" }));
  const run = async (code: string, signal?: AbortSignal) => {
    const { content, isError } = await client.callTool({ name: "code_execution", arguments: { code } }, { signal });
    return { text: content[0].text, isError };
  };

  const { tools } = await client.listTools();
  expect(tools.map(({ name }) => name)).toEqual(["code_execution"]);
  expect(tools[0].description).toMatch(/def add\(.*def s_t\(/s);
  expect(await run("x = await add(a=1, b=2)\nprint(await s_t())")).toEqual({ text: "ok\n", isError: false });
  expect(await run("1 / 0")).toEqual({ text: expect.stringContaining("ZeroDivisionError"), isError: true });

  const stop = new AbortController();
  const spinning = run("await mark()\nawait asyncio.sleep(3600)", stop.signal).catch(() => "rejected");
  await expect.poll(() => existsSync(join(cwd, "marked"))).toBe(true);
  stop.abort();
  expect(await spinning).toBe("rejected");
  expect(await run("print(x)")).toEqual({ text: "3\n", isError: false });
});

test.each([false, true])("output files are handed over or kept, with --out %s", async (hasOut) => {
  const cwd = folderWith();
  const client = new Client({ name: "test", version: "1" });
  onTestFinished(() => client.close());
  const server = {
    command: process.execPath,
    args: [CLI, "mcp", ...SANDBOX, ...(hasOut ? ["--out", "out"] : [])],
    cwd,
  };
  await client.connect(new StdioClientTransport({ ...server, env: bareEnvironment(), stderr: "ignore" }));
  const run = (code: string) => client.callTool({ name: "code_execution", arguments: { code } });
  const files = `{"a.png": b"\\x89PNG\\r\\n\\x1a\\n", "b.csv": b"1,2", "big.txt": b"x" * (6 << 20), "c.bin": bytes([255])}`;
  const { content, isError } = await run(
    `for name, data in ${files}.items(): open("outputs/" + name, "wb").write(data)`,
  );
  expect(content.slice(2)).toMatchObject([
    { type: "image", mimeType: "image/png", data: "iVBORw0KGgo=" },
    { resource: { mimeType: "text/csv", text: "1,2" } },
    { resource: { blob: "/w==" } },
  ]);
  expect(isError).toBe(!hasOut);
  if (hasOut) {
    expect(content[1].text).toMatch(/big.txt is saved for the user as .*out\/big.txt/);
    expect(statSync(join(cwd, "out/big.txt")).size).toBe(6 << 20);
  } else {
    expect(content[0].text).toMatch(/big.txt was not handed over.*--out.*kept in \/workspace\/not-handed-over/);
    expect((await run('print(len(open("not-handed-over/big.txt").read()) >> 20)')).content).toMatchObject([
      { text: "6\n" },
    ]);
  }
});

test("standard output holds only the protocol, and the end of the input ends the program", async () => {
  const child = spawn(process.execPath, ARGS, { cwd: folderWith(FILES), env: bareEnvironment() });
  onTestFinished(() => void child.kill("SIGINT"));
  const closed = once(child, "close");
  const stderr = child.stderr.toArray();
  const send = (message: object) => child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  const clientInfo = { name: "test", version: "1" };
  send({ id: 1, method: "initialize", params: { protocolVersion: "2025-06-18", capabilities: {}, clientInfo } });
  send({ method: "notifications/initialized" });
  const code = "print(await add(a=1, b=2))";
  send({ id: 2, method: "tools/call", params: { name: "code_execution", arguments: { code } } });
  const messages = [];
  for await (const line of createInterface(child.stdout)) if (messages.push(JSON.parse(line)) === 2) child.stdin.end();
  expect(messages).toMatchObject([{ id: 1 }, { id: 2, result: { content: [{ text: "3\n" }] } }]);
  expect((await stderr).join("")).toMatch(/loading.*adding/s);
  expect(await closed).toEqual([0, null]);
});

test("a file that lists callpen itself is refused", async () => {
  // The inner one wraps a harmless namesake, so that a broken guard fails this test and starts nothing for ever.
  const cwd = folderWith({
    "outer.json": { mcpServers: { pen: { command: process.execPath, args: [CLI, "mcp", "--mcp", "inner.json"] } } },
    "inner.json": { mcpServers: { pen: cannedServer(listing("t")) } },
  });
  const { stderr } = await callpen(cwd, ["mcp", "--mcp", "outer.json"]);
  expect(stderr).toContain('"pen" is callpen, and would start itself');
});

test("a tool that the policy denies is not described", async () => {
  const client = new Client({ name: "test", version: "1" });
  onTestFinished(() => client.close());
  const server = { command: process.execPath, args: [...ARGS, "--config", "config.json"], cwd: folderWith(FILES) };
  await client.connect(new StdioClientTransport({ ...server, env: bareEnvironment(), stderr: "ignore" }));
  const [{ description }] = (await client.listTools()).tools;
  expect(["def add", "def mark"].map((text) => description.includes(text))).toEqual([true, false]);
});
