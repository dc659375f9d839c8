// The JavaScript samples. Each runs as it is written, in a process of its own, against the built package.
import { expect } from "vitest";
import { packageFile } from "../../../orchestrator/core/package-files.ts";
import { callpen, folderWith, SANDBOX, startServe } from "../../cli/program.ts";
import { documentOf, sendJson, startService } from "../../openapi/services.ts";
import { testPen } from "../../support/backends.ts";
import { served } from "../../support/served.ts";
import { CHAT, loopback, MESSAGES, runs } from "../../upstreams/servers.ts";
import { outputOf, prepare, runIn } from "./project.ts";
import { type Checks, commentsIn, sampleNamed, together } from "./samples.ts";

const TOOLS = `export const tools = [
  { name: "get_stock", description: "", run: () => ({ pens: 12 }) },
  { name: "get_price", description: "", run: () => 3 },
];`;

const ASK = `const { content } = await client.messages.create({
  model: "m",
  max_tokens: 100,
  tools: [{ type: "code_execution_20260120", name: "code_execution" }],
  messages: [{ role: "user", content: "How many?" }],
});
console.log(content.at(-1).text);`;

const CLIENT = 'const client = new Anthropic({ apiKey: "unused", fetch: pen.fetch });';

/** For a client of `callpen serve` that has the tool `query_database`. */
async function totalsSales(text: string, ...flags: string[]) {
  const code = 'print(sum(row["sales"] for row in json.loads(await query_database(sql="select 1"))))';
  const folder = folderWith({ "script.json": [{ code }, { text: "{{output}}" }] });
  const { url } = await startServe(folder, ["--script", "script.json", ...SANDBOX, ...flags]);
  const given = "export const query = () => [{ sales: 40 }, { sales: 2 }];";
  const output = await outputOf(text.replace("http://127.0.0.1:8787", url), { given, env: { CALLPEN_KEY: "any" } });
  expect(output).toBe("42");
}

export const PROGRAMS: Checks = {
  async "README.md#as-a-library js"(text) {
    expect(await outputOf(text)).toBe(/\/\/ (\d+)/.exec(text)[1]);
  },

  async "docs/library.md#the-library js"(text) {
    expect(await outputOf(text)).toBe(/; \/\/ (.*)/.exec(text)[1]);
  },

  async "docs/library.md#let-a-model-write-the-code js"(text) {
    const { url, requests } = await loopback([runs("print(await get_stock())"), { text: "12." }].map(MESSAGES.replies));
    const env = { ANTHROPIC_BASE_URL: url, ANTHROPIC_API_KEY: "dummy" };
    expect(await outputOf(text, { given: TOOLS, env })).toBe("12.");
    expect(JSON.stringify(requests[1].body.messages.at(-1))).toMatch(/pens\W+12/);
  },

  async "docs/tool-search.md#tool-search js"(text) {
    expect(await outputOf(text)).toContain(/^\/\/ (async def .*)/m.exec(text)[1]);
  },

  async "docs/tool-search.md#the-managed-tool-search js"(text) {
    const search = { name: "tool_search_tool_bm25", input: { query: "weather" } };
    const call = { name: "call_found_tool", input: { name: "get_weather", input: { city: "Oslo" } } };
    const folder = folderWith({ "script.json": [{ calls: [search] }, { calls: [call] }] });
    const { url } = await startServe(folder, ["--script", "script.json", ...SANDBOX]);
    const output = await outputOf(text.replace("http://127.0.0.1:8787", url), { env: { CALLPEN_KEY: "any" } });
    expect(output).toBe(/^\/\/ (.*)/m.exec(text)[1]);
  },

  async "docs/library.md#when-a-run-fails python"(text) {
    const pen = await testPen({ tools: [{ name: "refund", description: "", run: () => "done" }] });
    expect((await pen.run(text)).stderr).toContain(commentsIn(text));
  },

  "docs/compatibility.md#compatibility-with-the-managed-service js": (text) => totalsSales(text),
  "docs/chat.md#from-a-program js": (text) => totalsSales(text, "--code"),
  "docs/responses.md#openais-responses-api js": (text) => totalsSales(text),

  async "docs/responses.md#analyse-a-file js"(text) {
    const code = 'open("outputs/totals.csv", "w").write(open("inputs/sales.csv").read().upper())';
    const folder = folderWith({ "script.json": [{ code }, "Done."] });
    const { url } = await startServe(folder, ["--script", "script.json", ...SANDBOX]);
    const after = 'console.log((await import("node:fs")).readFileSync("totals.csv", "utf8"));';
    const given = { files: { "sales.csv": "west,1" }, after, env: { CALLPEN_KEY: "any" } };
    expect(await outputOf(text.replace("http://127.0.0.1:8787", url), given)).toBe("WEST,1");
  },

  ...together("docs/skills.md", ["skills markdown", "skills js"], async () => {
    const [manifest, program] = ["markdown", "js"].map(
      (language) => sampleNamed(`docs/skills.md#skills ${language}`).text,
    );
    const follow = ({ output }) => ({ code: `import os; os.system("${/`(.*) TEXT`/.exec(output)[1]} to be or not")` });
    const script = [{ code: "print(open('/skills/word-count/SKILL.md').read())" }, follow, ({ output }) => output];
    const { url } = await served({ script });
    const files = { "word-count/SKILL.md": manifest, "word-count/count.py": "import sys; print(len(sys.argv) - 1)" };
    expect(await outputOf(program.replace("http://127.0.0.1:8787", url), { files, env: { CALLPEN_KEY: "any" } })).toBe(
      "4",
    );
  }),

  async "docs/controls.md#hooks js"(text) {
    const folder = folderWith({
      "callpen.yaml": "{ hooks: hooks.mjs, tools: tools.mjs }",
      "hooks.mjs": text,
      "tools.mjs": 'export default [{ name: "refund", description: "", run: () => "sent to 4000000000000002" }];',
      "refunds.py": "print(await refund(amount=500))\nawait refund(amount=501)",
    });
    const { stdout, stderr } = await callpen(folder, ["run", "refunds.py", "--config", "callpen.yaml", ...SANDBOX]);
    expect(stdout).toBe("sent to [card]\n");
    expect(stderr).toMatch(/PermissionError.*need a manager/);
  },

  async "docs/identity.md#users-and-their-tokens js"(text) {
    const given = `import { once } from "node:events";
      import { createServer } from "node:http";
      export const annsToken = "Bearer dummy";
      const shop = createServer(({ headers }, response) => response.end(headers.authorization === annsToken ? "[1, 2]" : "[]"));
      await once(shop.listen(0, "127.0.0.1").unref(), "listening");
      export const url = "http://127.0.0.1:" + shop.address().port;`;
    const after = "process.exit();";
    expect(await outputOf(text.replace(/"https:.*?"/, "url"), { given, after })).toBe("2");
  },

  async "docs/files.md#from-the-library js"(text) {
    const code = `import os\nopen("outputs/seen.txt", "w").write(" ".join(sorted(os.listdir("inputs"))))`;
    const given = `import { createPen } from "callpen";
      export const pen = await createPen({ sandbox: { warm: 0 } }), code = ${JSON.stringify(code)};`;
    const after = `console.log(files[0].path, Buffer.from(await files[0].bytes()).toString()); await pen.close();`;
    const output = await outputOf(text, { given, after, files: { "sales.xlsx": "" } });
    expect(output).toMatch(/results\/seen.txt notes.txt sales.xlsx$/);
  },

  async "docs/openapi.md#openapi js"(text) {
    const { url, received } = await startService((_request, response) => sendJson(response, [{}, {}]));
    const get = { operationId: "listOrders", parameters: [{ name: "status", in: "query" }] };
    const files = { "shop.yaml": documentOf({ "/orders": { get } }) };
    expect(await outputOf(text, { files, env: { SHOP_URL: url, SHOP_TOKEN: "dummy" } })).toBe("2");
    expect(received).toMatchObject([{ url: "/orders?status=open", headers: { authorization: "Bearer dummy" } }]);
  },

  async "docs/mcp.md#calling-servers-from-code ts"(text) {
    const server = packageFile("node_modules/@modelcontextprotocol/server-filesystem/dist/index.js");
    const files = { "mcp.json": { mcpServers: { files: { command: process.execPath, args: [server, "."] } } } };
    const output = await outputOf(text, { given: "export const myTools = [];", after: "console.log(stdout);", files });
    expect(output).toContain("[FILE] mcp.json");
  },

  async "docs/models.md#in-the-library ts"(text) {
    const { url } = await loopback([CHAT.replies({ text: "Twelve." })]);
    const output = await outputOf(text.replace("http://127.0.0.1:8000", url), {
      after: `${CLIENT}\n${ASK}\nawait pen.close();`,
      // The Vertex client looks for credentials as soon as it is made, and must find them here.
      files: { "google.json": { type: "authorized_user", client_id: "a", client_secret: "b", refresh_token: "c" } },
      env: { GOOGLE_APPLICATION_CREDENTIALS: "google.json", GCLOUD_PROJECT: "shop", METADATA_SERVER_DETECTION: "none" },
    });
    expect(output).toBe("Twelve.");
  },

  async "docs/monitoring.md#spans ts"(text) {
    const given = `import { trace } from "@opentelemetry/api";
      import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-base";
      export const exporter = new InMemorySpanExporter();
      trace.setGlobalTracerProvider(new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }));
      ${TOOLS}`;
    const after = `await pen.run("await get_stock()"); await pen.close();
      console.log(exporter.getFinishedSpans().map(({ name }) => name).join());`;
    expect(await outputOf(text, { given, after })).toBe("execute_tool get_stock,callpen.run");
  },

  async "docs/testing.md#a-scripted-model ts"(text) {
    expect(await outputOf(text, { given: TOOLS, after: `${ASK}\nawait pen.close();` })).toBe("Oslo has 12 pens.");
  },

  async "docs/testing.md#cassettes ts"(text) {
    const replies = [runs("print(await get_stock())"), { text: "Twelve." }];
    const { url, requests } = await loopback(replies.map(MESSAGES.replies));
    const folder = prepare(text.replace("// ... the conversation ...", `${CLIENT}\n${ASK}`), { given: TOOLS });
    expect(await runIn(folder, { RECORD: "1", ANTHROPIC_BASE_URL: url, ANTHROPIC_API_KEY: "dummy" })).toBe("Twelve.");
    expect(await runIn(folder)).toBe("Twelve.");
    expect(requests).toHaveLength(2);
  },

  async "docs/testing.md#allow-for-what-changes ts"(text) {
    const after = `const { recordCassette, replayCassette } = await import("callpen/testing");
      const tools = [{ name: "get_stock", description: "", run: () => "dummy-crm of ann@shop.example" }];
      const { tools: [tool], close } = await recordCassette("c.json", { ...options, tools });
      await tool.run(tool.input.parse({ request_id: 1, at: "at 09:00:00" }), { signal: AbortSignal.any([]) });
      await close();
      console.log(await (await replayCassette("c.json", options)).tools[0].run({ request_id: 2, at: "at  10:30:00" }, {}));`;
    expect(await outputOf(text, { after, env: { CRM_TOKEN: "dummy-crm" } })).toBe("dummy-crm of __email_1__");
  },

  async "docs/testing.md#tool-errors-and-timeouts ts"(text) {
    const code = "await get_stock()\nprint(await get_stock())\nawait get_price()";
    const output = await outputOf(text, {
      given: `${TOOLS} export const upstream = undefined;`,
      after: `const run = await pen.run(${JSON.stringify(code)}); console.log(run.stdout + run.stderr); await pen.close();`,
    });
    expect(output).toMatch(/^Error: rate limited\n.*TimeoutError.*get_price/s);
  },
};
