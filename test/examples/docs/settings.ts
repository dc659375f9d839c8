// The YAML and JSON samples, each read by the code that reads such a file.
import { join } from "node:path";
import { expect } from "vitest";
import { parse } from "yaml";
import { loadConfig } from "../../../orchestrator/cli/config-file.ts";
import { readData } from "../../../orchestrator/cli/files.ts";
import { stepsOf } from "../../../orchestrator/cli/script-file.ts";
import { tasksOf } from "../../../orchestrator/eval/task-file.ts";
import { resolveServer } from "../../../orchestrator/mcp/resolve.ts";
import { readServers } from "../../../orchestrator/mcp/settings.ts";
import { folderWith } from "../../cli/program.ts";
import { commandOf } from "./parser.ts";
import type { Checks } from "./samples.ts";

const fileWith = (text: string) => join(folderWith({ sample: text }), "sample");

const loadsAs = (expected: object) => async (text: string) => {
  expect(await loadConfig(fileWith(text))).toMatchObject(expected);
};

export const SETTINGS: Checks = {
  "docs/chat.md#links-to-files yaml": loadsAs({ fileLinks: { "*": {}, demo: { anyone: true } } }),
  "docs/chat.md#set-up-open-webui yaml": loadsAs({ models: { analyst: { code: true }, titles: {} } }),
  "docs/cli.md#settings yaml": loadsAs({ sandbox: { runtime: "runsc" }, limits: { computeMs: 30_000 } }),
  "docs/controls.md#controls yaml": loadsAs({ policy: [{ action: "deny" }, { action: "ask" }] }),
  "docs/controls.md#policy yaml": loadsAs({ policy: [{ action: "allow" }, { maxCalls: 3 }, { action: "deny" }] }),
  "docs/controls.md#hear-of-a-waiting-call yaml": loadsAs({ webhook: { keyEnv: "CALLPEN_WEBHOOK_KEY" } }),
  "docs/identity.md#rules-for-some-users yaml": loadsAs({ policy: [{ action: "allow" }, {}, { user: ["*"] }, {}] }),
  "docs/identity.md#forward-a-users-token yaml": loadsAs({
    mcpServers: { crm: { forwardHeaders: { Authorization: "X-CRM-Token" } } },
  }),
  "docs/limits.md#limits yaml": loadsAs({ limits: { computeMs: 5 * 60_000, memoryMb: 4 * 1024 } }),
  "docs/openapi.md#in-the-commands yaml": loadsAs({
    openapi: { shop: { name: "shop", exclude: { tags: ["admin"] } } },
    policy: [{ readOnly: false }],
  }),
  "docs/operations.md#what-is-stored yaml": loadsAs({ history: { content: true } }),
  "docs/operations.md#retention yaml": loadsAs({ quotas: { "*": { historyDays: 14 }, acme: { historyMb: 4096 } } }),
  "docs/operations.md#tokens yaml": loadsAs({ quotas: { "*": { tokensPerDay: 2_000_000 } } }),
  "docs/sandboxes.md#sandboxes yaml": loadsAs({ sandbox: { image: "callpen-sandbox:data", preload: ["pandas"] } }),
  "docs/models.md#in-the-commands yaml": loadsAs({ models: { "claude-haiku-*": { upstream: "local" } } }),
  "docs/models.md#styles yaml": loadsAs({ models: { smollm3: { style: "plain" } } }),
  "docs/models.md#code-for-every-client yaml": loadsAs({ models: { analyst: { code: true } } }),
  "docs/models.md#settings-for-one-model yaml": loadsAs({ models: { qwen3: { maxTokens: 4096 } } }),
  "docs/skills.md#name-folders-in-the-config yaml": loadsAs({
    skills: { xlsx: { folder: expect.stringMatching(/.\/skills\/spreadsheets$/) }, "house-style": { always: true } },
  }),
  "docs/sso.md#single-sign-on yaml": loadsAs({ oidc: { tenant: { values: { "/sales": "shop" } } } }),
  "docs/monitoring.md#spans yaml": loadsAs({ traces: { endpoint: "http://127.0.0.1:4318" } }),
  "docs/tool-search.md#search-by-meaning yaml": loadsAs({ toolSearch: { embeddings: { model: "all-minilm" } } }),
  "docs/testing.md#allow-for-what-changes yaml": loadsAs({
    cassette: { normalize: [/\s+/, /\d\d:\d\d:\d\d/], mask: { token: { env: "CRM_TOKEN" } } },
  }),

  async "docs/testing.md#a-scripted-model yaml"(text) {
    const [, answer] = stepsOf(await readData(fileWith(text)), "sample");
    const answers = ["12", "Error: closed"].map((output) => answer({ output }).text);
    expect(answers).toEqual(["Oslo has 12", "I could not count them."]);
  },

  async "docs/eval.md#your-own-tasks yaml"(text) {
    const { default: tools } = await import("../../../examples/budget-check/tools.mjs");
    const [employees, budget] = [tools[0].run({}), tools[1].run({ level: "senior" })];
    const leads = employees.filter(({ department, level }) => department === "finance" && level === "lead");
    expect(tasksOf(await readData(fileWith(text)), "sample", () => tools).map(({ answer }) => answer)).toEqual([
      [employees.find(({ id }) => id === "E-107").department],
      [budget.cents / 100],
      leads.map(({ id }) => id),
    ]);
  },

  async "docs/mcp.md#the-file json"(text) {
    const entries = Object.entries(await readServers(fileWith(text)));
    const addresses = entries.map(([name, entry]) => resolveServer(name, entry, { CRM_TOKEN: "dummy" }).address);
    expect(addresses).toMatchObject([{ command: "npx" }, { headers: { Authorization: "Bearer dummy" } }]);
  },

  async "docs/mcp.md#callpen-as-an-mcp-server json"(text) {
    const { command, args } = (await readServers(fileWith(text))).callpen;
    expect(await commandOf([command, ...args].join(" "))).toBe("mcp");
  },

  async "docs/mcp.md#over-http json"(text) {
    const { address } = resolveServer("callpen", (await readServers(fileWith(text))).callpen, { CALLPEN_KEY: "dummy" });
    expect(address).toMatchObject({ headers: { Authorization: "Bearer dummy" } });
  },

  // The values of the Helm chart, which hands `config` to callpen.
  async "docs/kubernetes.md#install-the-chart yaml"(text) {
    const { config } = parse(text.replace("HEX", "a".repeat(64)));
    await loadsAs({ keys: [{ tenant: "acme" }] })(JSON.stringify(config));
  },
};
