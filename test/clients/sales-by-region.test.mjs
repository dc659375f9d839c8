// Runs each program under examples/clients against `callpen serve`. Not part of `npm test`, since it needs Go.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { after, before, test } from "node:test";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { bareEnvironment, startServe } from "../../scripts/support/serve.mjs";

const FOLDER = fileURLToPath(new URL("../../examples/clients", import.meta.url));
const REGIONS = ["West", "East", "Central"];

const run = promisify(execFile);
const readJson = (name) => JSON.parse(readFileSync(join(FOLDER, name), "utf8"));
const scratch = mkdtempSync(join(tmpdir(), "callpen-clients-"));
const goProgram = join(scratch, "go-sdk");

// Compiled apart from its run, since only the compiler may have this machine's environment and network.
let compiling;
function compileGo() {
  // The SDK is large, and compiles much sooner unoptimised.
  compiling ??= run("go", ["build", "-gcflags=all=-N -l", "-ldflags=-s -w", "-o", goProgram, "."], {
    cwd: FOLDER,
    env: { ...process.env, CGO_ENABLED: "0" },
  });
  return compiling.catch((error) => assert.fail(`This needs Go 1.24 or later. ${error.message}`));
}

const node = process.execPath;
const python = join(FOLDER, ".venv/bin/python");
const CLIENTS = [
  { name: "TypeScript SDK 1.x", command: [node, "typescript-sdk.mjs"] },
  { name: "TypeScript SDK 0.x", command: [node, "typescript-sdk.mjs", "--v0"] },
  { name: "toolRunner 1.x", command: [node, "tool-runner.mjs"] },
  { name: "toolRunner 0.x", command: [node, "tool-runner.mjs", "--v0"] },
  { name: "Python SDK", command: [python, "python_sdk.py"] },
  { name: "Go SDK", command: [goProgram], prepare: compileGo },
  { name: "AI SDK", command: [node, "ai-sdk.mjs"] },
  { name: "LangChain for Python", command: [python, "langchain_python.py"] },
  { name: "LangChain.js", command: [node, "langchain.mjs"], cannotStream: true },
  { name: "curl", command: ["bash", "curl.sh"] },
];

/** These also ask a second question. Those with `hasPlainTools` ask for no code, so the model must have it unasked. */
const OPENAI_CLIENTS = [
  { name: "OpenAI for TypeScript", command: [node, "openai-sdk.mjs"] },
  { name: "OpenAI for TypeScript, not stored,", command: [node, "openai-sdk.mjs", "--no-store"] },
  { name: "OpenAI for TypeScript, on chat,", command: [node, "openai-sdk.mjs", "--chat"], hasPlainTools: true },
  { name: "OpenAI for Python", command: [python, "openai_sdk.py"] },
  { name: "OpenAI for Python, on chat,", command: [python, "openai_sdk.py", "--chat"], hasPlainTools: true },
  { name: "OpenAI Agents", command: [python, "openai_agents.py"] },
  { name: "OpenAI Agents, by response id,", command: [python, "openai_agents.py", "--chain"] },
  { name: "pydantic-ai", command: [python, "pydantic_ai_agent.py"], hasPlainTools: true },
  { name: "pydantic-ai, on chat,", command: [python, "pydantic_ai_agent.py", "--chat"], hasPlainTools: true },
  { name: "pydantic-ai, on Messages,", command: [python, "pydantic_ai_agent.py", "--messages"], hasPlainTools: true },
];

function expectedLines({ followsUp } = {}) {
  const totals = new Map(REGIONS.map((region) => [region, 0]));
  for (const { region, revenue } of readJson("sales.json")) {
    if (totals.has(region)) totals.set(region, totals.get(region) + revenue);
  }
  const [top, , lowest] = REGIONS.toSorted((a, b) => totals.get(b) - totals.get(a));
  return [
    ...REGIONS.map((region) => `query: SELECT * FROM sales WHERE region = '${region}'`),
    `${top} had the highest revenue (${[...totals].map((entry) => entry.join(" ")).join(", ")}).`,
    ...(followsUp ? [`${lowest} had the lowest.`] : []),
  ];
}

let gateway;
let gatewayWithCode;
before(async () => {
  const script = readJson("script.json");
  [gateway, gatewayWithCode] = await Promise.all([
    startServe({ script }),
    startServe({ script, config: { code: true } }),
  ]);
});
after(async () => {
  await Promise.all([gateway?.stop(), gatewayWithCode?.stop()]);
  rmSync(scratch, { recursive: true });
});

function runClient([program, ...args], url = gateway.url) {
  // An empty home, where no client finds a stored login.
  const env = { ...bareEnvironment(), HOME: scratch, CALLPEN_URL: url };
  return run(program, args, { cwd: FOLDER, env, timeout: 60_000 });
}

for (const { name, command, prepare, cannotStream } of CLIENTS) {
  for (const flags of cannotStream ? [[]] : [[], ["--stream"]]) {
    test(`${[name, ...flags].join(" ")} answers one call for each region and gets the totals`, async () => {
      await prepare?.();
      const { stdout } = await runClient([...command, ...flags]);
      assert.deepEqual(stdout.trim().split("\n"), expectedLines());
    });
  }
}

for (const { name, command, hasPlainTools } of OPENAI_CLIENTS) {
  test(`${name} gets the totals and then uses their variable, streamed and not`, async () => {
    const { url } = hasPlainTools ? gatewayWithCode : gateway;
    for (const { stdout } of await Promise.all([runClient(command, url), runClient([...command, "--stream"], url)])) {
      assert.deepEqual(stdout.trim().split("\n"), expectedLines({ followsUp: true }));
    }
  });
}

/** A client's last request holds the responses as it put them together, and the container that it found in them. */
async function lastRequestOf(command) {
  let last;
  const proxy = createServer(async (request, response) => {
    const body = await text(request);
    last = JSON.parse(body);
    const answer = await fetch(gateway.url + request.url, { method: "POST", body });
    response.writeHead(answer.status, { "content-type": answer.headers.get("content-type") }).end(await answer.text());
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  await runClient(command, `http://127.0.0.1:${proxy.address().port}`).finally(() => proxy.close());
  return JSON.parse(JSON.stringify([last.container, last.messages]).replace(/_01\w{22}/g, ""));
}

for (const { name, command, prepare } of CLIENTS.filter((client) => /SDK|toolRunner/.test(client.name))) {
  test(`${name} makes equal messages of a turn that is streamed and one that is not`, async () => {
    await prepare?.();
    const [plain, streamed] = [await lastRequestOf(command), await lastRequestOf([...command, "--stream"])];
    assert.match(JSON.stringify(plain), /^\[(\{"id":)?"container".*Central/);
    assert.deepEqual(streamed, plain);
  });
}

// It reads an input only from deltas, and a call from code comes whole. When this fails, drop `cannotStream`.
test("known limit: LangChain.js --stream loses the input of a call from code", async () => {
  await assert.rejects(runClient([node, "langchain.mjs", "--stream"]), /ToolInputParsingException.*output: '\{\}'/s);
});
