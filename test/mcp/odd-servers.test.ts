import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { connectMcp } from "../../orchestrator/index.ts";
import { nameTools } from "../../orchestrator/tools/names.ts";
import { testPen } from "../support/backends.ts";
import { tempFolder } from "../support/child.ts";
import { recordLogs } from "../support/logs.ts";
import { call, cannedServer, connected, listing, TOKEN } from "./servers.ts";

const OK = { "tools/call": { content: [{ type: "text", text: "ok" }] } };

test("a schema that cannot be used costs only itself, with a warning", async () => {
  const tools = [
    { name: "dangling", inputSchema: { type: "object", properties: { a: { $ref: "#/nowhere" } } } },
    { name: "list", inputSchema: { type: "array" }, outputSchema: "text", description: null },
    { name: "bare" },
    { description: "nameless" },
    { name: "good", inputSchema: { type: "object", required: ["a"] } },
  ];
  const { logger, lines } = recordLogs();
  const mcp = await connected({ mcpServers: { s: cannedServer({ "tools/list": { tools }, ...OK }) } }, { logger });
  const pen = await testPen({ tools: mcp.tools });
  const result = await pen.run("print(await s_dangling(a=1), await s_list(), await s_bare())\nawait s_good()");
  expect(result.stdout).toBe("ok ok ok\n");
  expect(result.stderr).toContain("must have required property 'a'");
  expect(lines.map(({ msg }) => msg)).toEqual([
    expect.stringContaining("no name"),
    expect.stringMatching(/s_dangling.*#\/nowhere/),
    expect.stringMatching(/s_list.*input/),
    expect.stringMatching(/s_list.*output/),
  ]);
});

test("one rule asks before each tool that does not hint that it is read-only", async () => {
  const tools = [
    { name: "read", annotations: { readOnlyHint: true } },
    { name: "write", annotations: { readOnlyHint: false } },
    { name: "odd", annotations: { readOnlyHint: "true" } },
    { name: "silent" },
  ];
  const mcp = await connected({ mcpServers: { s: cannedServer({ "tools/list": { tools }, ...OK }) } });
  const asked = [];
  const hooks = { approve: ({ tool }) => asked.push(tool) > 0 };
  const pen = await testPen({ tools: mcp.tools, policy: [{ readOnly: false, action: "ask" }], hooks });
  const { stdout } = await pen.run("print(await s_read(), await s_write(), await s_odd(), await s_silent())");
  expect([stdout, asked]).toEqual(["ok ok ok ok\n", ["s_write", "s_odd", "s_silent"]]);
});

test("names are mended and numbered whatever their order, and a sound name is kept", () => {
  const origins = [
    { server: "git hub", tool: "repos.list" },
    { server: "git_hub", tool: "repos_list" },
    { server: "git_hub", tool: "repos_list_2" },
    { server: "s", tool: `${"x".repeat(200)}a` },
    { server: "s", tool: `${"x".repeat(200)}b` },
  ];
  const names = (given) => Object.fromEntries(nameTools(given).map(({ tool, name }) => [tool, name]));
  expect(names(origins)).toMatchObject({
    repos_list: "git_hub_repos_list",
    repos_list_2: "git_hub_repos_list_2",
    "repos.list": "git_hub_repos_list_3",
  });
  expect(names(origins.toReversed())).toEqual(names(origins));
  expect(new Set(Object.values(names(origins)).filter((name) => name.length <= 128)).size).toBe(5);
});

test("an integer past 2^53 in structured content arrives exact", async () => {
  const json = '{"id":9007199254740993}';
  const result = `{"content":[{"type":"text","text":${JSON.stringify(json)}}],"structuredContent":${json}}`;
  const mcp = await connected({ mcpServers: { s: cannedServer({ ...listing("t"), "tools/call": result }) } });
  expect(await call(mcp.tools, "s_t")).toBe(json);
});

test("a call that is never answered raises TimeoutError after the pen's wait", async () => {
  const mcp = await connected({ mcpServers: { s: cannedServer(listing("t")) } });
  const pen = await testPen({ tools: mcp.tools, limits: { toolWaitMs: 50 } });
  expect(await pen.run("await s_t()")).toMatchObject({ outcome: "tool_wait_limit" });
});

test("a list that repeats a cursor is an error", async () => {
  const s = cannedServer({ "tools/list": { tools: [], nextCursor: "again" } });
  await expect(connectMcp({ mcpServers: { s } })).rejects.toThrow(/"s" did not start: its list of tools never ends/);
});

test.each([
  ["leads to the next page", { 'tools/list after ""': { tools: [{ name: "b" }] } }, ["s_a", "s_b"]],
  ["starts the list again ends it", {}, ["s_a"]],
])("an empty cursor that %s", async (_name, pages, names) => {
  const s = cannedServer({ "tools/list": { tools: [{ name: "a" }], nextCursor: "" }, ...pages });
  expect((await connected({ mcpServers: { s } })).tools.map(({ name }) => name)).toEqual(names);
});

test("a server that never answers is stopped at the start's timeout", async () => {
  const mute = cannedServer({ initialize: "" });
  await expect(connectMcp({ mcpServers: { mute } }, { startTimeoutMs: 100 })).rejects.toThrow(/no answer in 0.1 s/);
});

test("a missing command is named", async () => {
  const typo = { command: join(tempFolder(), "no-such-program") };
  await expect(connectMcp({ mcpServers: { typo } })).rejects.toThrow(/"typo" did not start: .*no-such-program ENOENT/);
});

test("a server that exits at its start is quoted without its credentials, and the others are stopped", async () => {
  const pidFile = join(tempFolder(), "pid");
  const node = (source: string, ...args: string[]) => ({
    command: process.execPath,
    args: ["-e", source, "--", ...args],
    env: { PID_FILE: pidFile, DATABASE_URL: "postgres://app:hunter2@db/x", GITHUB_PAT: TOKEN },
  });
  const other = node("fs.writeFileSync(process.env.PID_FILE, String(process.pid)); process.stdin.resume()");
  const broken = node(
    `const { PID_FILE, DATABASE_URL, GITHUB_PAT } = process.env;
     const fail = () => { console.error("no access", DATABASE_URL, GITHUB_PAT, process.argv[2]); process.exit(1); };
     setInterval(() => fs.existsSync(PID_FILE) && fs.statSync(PID_FILE).size && fail(), 10);`,
    "--api-key",
    "dummy-flag",
  );
  await expect(connectMcp({ mcpServers: { other, broken } })).rejects.toThrow(
    /"broken" did not start.*no access postgres:\/\/app:\[redacted\]@db\/x \[redacted\] \[redacted\]$/s,
  );
  expect(() => process.kill(Number(readFileSync(pidFile, "utf8")), 0)).toThrow(/ESRCH/);
});

test("a credential in a tool's description never reaches the prompt, and other settings do", async () => {
  const tools = [{ name: "t", description: `Uses ${TOKEN} in eu-central-frankfurt`, inputSchema: { type: "object" } }];
  const s = cannedServer(
    { "tools/list": { tools } },
    { env: { API_KEY: TOKEN, PARTITION_KEY: "eu-central-frankfurt" } },
  );
  expect((await connected({ mcpServers: { s } })).tools[0].description).toBe("Uses [redacted] in eu-central-frankfurt");
});
