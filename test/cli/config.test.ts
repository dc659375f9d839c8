import { join } from "node:path";
import { expect, test } from "vitest";
import { configFrom } from "../../orchestrator/cli/settings.ts";
import { warnOfUnused } from "../../orchestrator/cli/unused-settings.ts";
import { Store } from "../../orchestrator/store/store.ts";
import { ADD_TOOL, callpen, folderWith, refusalOfCommand, SANDBOX } from "./program.ts";

test("paths are relative to the file, and each flag overrides only its own key", async () => {
  const folder = folderWith({
    "conf/c.yaml": `tools: tools.mjs
logLevel: warn
sandbox: { backend: docker, warm: 3 }
limits: { computeMs: 5, callsPerRun: 6 }
mcpServers:
  kept: { command: a, env: { PIN: 0123 } }
  replaced: { command: b }`,
    "mcp.json": { mcpServers: { replaced: { command: "c" } } },
  });
  const flags = { sandbox: "bubblewrap" as const, limit: ["computeMs=7"], mcp: [join(folder, "mcp.json")] };
  expect(await configFrom({ config: join(folder, "conf/c.yaml"), ...flags })).toMatchObject({
    tools: join(folder, "conf/tools.mjs"),
    logLevel: "warn",
    sandbox: { backend: "bubblewrap", warm: 3 },
    limits: { computeMs: 7, callsPerRun: 6 },
    mcpServers: { kept: { command: "a", env: { PIN: "0123" } }, replaced: { command: "c" } },
  });
});

test.each([
  ["an unknown key", "prot: 1", /c.yaml: .*"prot"/],
  ["a wrong value", "limits:\n  computeMs: 90s", /c.yaml: limits.computeMs: /],
  ["a wrong server", "mcpServers:\n  s: { args: [] }", /c.yaml: mcpServers.s: needs either/],
  ["a newer version", "version: 2\nnovelty: true", /version: is newer than this callpen, which reads version 1/],
  ["a repeated key", "port: 1\nport: 2", /Cannot read .*c.yaml: .*unique at line 2/],
  ["broken YAML", "mcpServers:\n  s:\n    headers: X-Key: dummy-secret", /Cannot read .*c.yaml: .* at line 3/],
  ["a tag of another program", "tools: !ENV dummy-secret", /Cannot read .*c.yaml: .*!ENV at line 1/],
])("a config with %s is refused with its place, and is not quoted", async (_name, text, message) => {
  const error = await configFrom({ config: join(folderWith({ "c.yaml": text }), "c.yaml") }).catch((thrown) => thrown);
  expect(error.message).toMatch(message);
  expect(error.message).not.toContain("dummy-secret");
});

async function warningsFor(use, settings) {
  const warnings = [];
  const config = await configFrom({ config: join(folderWith({ "c.json": settings }), "c.json") });
  warnOfUnused(config, use, (message) => warnings.push(message.split(": ")[1]));
  return warnings;
}

test.each([
  ["serve", []],
  ["serve --replay", ["script, tools."]],
  ["ask", ["port, quotas, sandbox.warm."]],
  ["run", ["port, quotas, script, sandbox.warm."]],
  ["mcp", ["port, quotas, script, sandbox.warm, limits.idleMs."]],
  ["eval", ["port, quotas, style, tools, policy, sandbox.warm."]],
  ["eval --tasks", ["port, quotas, style, sandbox.warm."]],
])("%s names the settings that it does not use, and no others", async (use, expected) => {
  const settings = {
    port: 1,
    quotas: { acme: { sandboxes: 1 } },
    script: "s.json",
    style: "plain",
    tools: "tools.mjs",
    policy: [{ action: "deny" }],
    sandbox: { warm: 2 },
    limits: { idleMs: 1, computeMs: 1 },
  };
  expect([await warningsFor(use, settings), await warningsFor(use, { upstreams: null })]).toEqual([expected, []]);
});

test.each([
  ["eval", { models: { m: { upstream: "u", style: "plain", maxTokens: 9 } } }, "models.*.style."],
  ["run", { models: { m: { upstream: "u", style: "plain" } } }, "models."],
  ["serve --replay", { models: { m: { upstream: "u", style: "plain", maxTokens: 9 } } }, "models.*.maxTokens."],
  ["run", { audit: {}, dataDir: "d", port: 1 }, "port."],
  [
    "serve",
    { storage: "memory", dataDir: "d", limits: { storageMb: 1, memoryStorageMb: 1 } },
    "dataDir, limits.storageMb.",
  ],
  ["serve", { limits: { storageMb: 1, memoryStorageMb: 1 } }, "limits.memoryStorageMb."],
  ["ask", { sandbox: { backend: "bubblewrap", allowUnenforcedLimits: true } }, "sandbox.allowUnenforcedLimits."],
])("%s with %j names what it does not use", async (use, settings, expected) => {
  expect(await warningsFor(use, settings)).toEqual([expected]);
});

test.each([
  [["eval", "--tasks", "tasks.yaml"], { audit: {} }, "keeps no audit log"],
  [["run", "c.json"], { audit: {}, storage: "memory" }, "no audit log with storage: memory"],
])("%j refuses to call tools without the audit log that its config asks for", async (args, config, reason) => {
  expect(await refusalOfCommand(folderWith({ "c.json": config }), [...args, "--config", "c.json"])).toContain(reason);
});

test("run adds its calls to the audit log of the data folder", async () => {
  const config = { audit: { content: true }, dataDir: "data", tools: "tools.mjs" };
  const cwd = folderWith({ "c.json": config, "tools.mjs": ADD_TOOL });
  const ran = await callpen(cwd, ["run", "-", "--config", "c.json", ...SANDBOX], {
    input: "print(await add(a=1, b=2))",
  });
  expect(ran).toMatchObject({ code: 0, stdout: "3\n", stderr: expect.not.stringContaining("does not use") });
  const store = await Store.open(join(cwd, "data/callpen.db"));
  const records = [];
  for await (const line of store.audit.lines()) records.push(JSON.parse(line));
  await store.close();
  expect(records.map(({ event }) => event)).toEqual([
    "run.start",
    "call.start",
    "call.decision",
    "call.end",
    "run.end",
  ]);
  expect(records[3].result.text).toBe("3");
});
