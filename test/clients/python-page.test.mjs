// Runs docs/python.md as it is written, with the real Python packages. A block's first line names its file.
import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { after, test } from "node:test";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { parse } from "yaml";
import { bareEnvironment } from "../../scripts/support/serve.mjs";

const inRoot = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));
const blocks = [...readFileSync(inRoot("docs/python.md"), "utf8").matchAll(/^```(\w+)\n(.*?)^```/gms)];
const commands = blocks.flatMap(([, language, text]) => (language === "sh" ? text.trim().split("\n") : []));
const [install, serve, scripted, record, replay, ...others] = commands;

const cwd = mkdtempSync(join(tmpdir(), "callpen-python-"));
after(() => rmSync(cwd, { recursive: true }));
for (const [, language, text] of blocks) {
  if (language !== "sh") writeFileSync(join(cwd, /^# (\S+)\n/.exec(text)[1]), text);
}
// As npm installs it.
mkdirSync(join(cwd, "node_modules/.bin"), { recursive: true });
chmodSync(inRoot("dist/orchestrator/cli/main.js"), 0o755);
symlinkSync(inRoot("dist/orchestrator/cli/main.js"), join(cwd, "node_modules/.bin/callpen"));

const PATH = [inRoot("examples/clients/.venv/bin"), join(cwd, "node_modules/.bin"), process.env.PATH].join(":");
// An empty home, where no client finds a stored login.
const options = { cwd, env: { ...bareEnvironment(), PATH, HOME: cwd } };
const shell = (line) => promisify(execFile)("sh", ["-c", line], { ...options, timeout: 300_000 });
const ALL_PASS = /= 2 passed/;

/** A chat completions server that says what the page's script does, and the line with that server in it. */
async function withModel(context, line) {
  const [{ code }, answer] = parse(readFileSync(join(cwd, "script.yaml"), "utf8"));
  const server = createServer(async (request, response) => {
    const last = (await json(request)).messages.at(-1);
    const call = { name: "code_execution", arguments: JSON.stringify({ code }) };
    const choice =
      last.role === "tool"
        ? { delta: { content: answer.replace("{{output}}", last.content) }, finish_reason: "stop" }
        : { delta: { tool_calls: [{ index: 0, id: "call_a", function: call }] }, finish_reason: "tool_calls" };
    response.writeHead(200, { "content-type": "text/event-stream" });
    response.end(`data: ${JSON.stringify({ choices: [{ index: 0, ...choice }] })}\n\ndata: [DONE]\n\n`);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  context.after(() => server.close());
  assert.match(line, /:8080 /);
  return line.replace("8080", server.address().port);
}

test("the Python page installs only what is pinned here, and has no command that is not run", () => {
  const pinned = readFileSync(inRoot("examples/clients/requirements.txt"), "utf8").match(/^[\w-]+/gm);
  for (const name of /^pip install (.*)/.exec(install)[1].split(" ")) assert.ok(pinned.includes(name), name);
  assert.deepEqual(others, []);
});

test("the Python page's gateway serves its application", async (context) => {
  const [, program, ...args] = (await withModel(context, serve)).split(" ");
  const gateway = spawn(program, [...args, "--port", "0"], { ...options, stdio: ["ignore", "pipe", "ignore"] });
  const closed = once(gateway, "close");
  context.after(() => gateway.kill("SIGINT") && closed);
  const [line] = await Promise.race([once(gateway.stdout, "data"), closed]);
  const { stdout } = await shell(`python -c 'import app; print(app.ask("${/http\S+/.exec(line)}", "How much?"))'`);
  assert.equal(stdout, "Your basket costs 700 cents.\n");
});

test("the Python page's tests pass with the scripted model", async () => {
  assert.match((await shell(scripted)).stdout, ALL_PASS);
});

test("the Python page's tests record, replay, and name a tool that has changed", async (context) => {
  assert.match((await shell(await withModel(context, record))).stdout, ALL_PASS);
  assert.match((await shell(replay)).stdout, ALL_PASS);
  const server = join(cwd, "shop.py");
  writeFileSync(server, readFileSync(server, "utf8").replace("item: str", "item: int"));
  await assert.rejects(shell(replay), { code: 1, stdout: /The tool shop_get_price has another input\./ });
});
