// biome-ignore-all lint/suspicious/noTemplateCurlyInString: a variable of an mcpServers entry.
import { once } from "node:events";
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import Anthropic from "@anthropic-ai/sdk";
import { expect, onTestFinished, test } from "vitest";
import { Store } from "../../orchestrator/store/store.ts";
import { cannedServer, listing, TOKEN } from "../mcp/servers.ts";
import { defaultBackend } from "../support/backends.ts";
import { Chat, CODE_TOOL, refusalOf, resultIn } from "../support/messages-client.ts";
import { SLOW } from "../support/slow.ts";
import { ADD_TOOL, callpen, folderWith, OWN_FAILURE, SANDBOX, startServe } from "./program.ts";

const clientAt = (baseURL: string) => new Anthropic({ baseURL, apiKey: "dummy", authToken: null, maxRetries: 0 });
const chatAt = (url: string) => new Chat(clientAt(url), { tools: [CODE_TOOL] });
const scriptOf = (code: string) => [{ code }, "Got {{output}}"];

async function takenPort(): Promise<number> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close());
  return server.address().port;
}

async function withStore<T>(path: string, use: (store: Store) => Promise<T>): Promise<T> {
  const store = await Store.open(path);
  return use(store).finally(() => store.close());
}

test("it serves the config's script and tools, flags win, and a container is known after a restart", async () => {
  const cwd = folderWith({
    "conf/c.yaml": `port: ${await takenPort()}\ndataDir: unused\nscript: s.json\ntools: tools.mjs\n`,
    "conf/s.json": [...scriptOf("print(await add(a=1, b=2))"), ...scriptOf("print('again')")],
    "conf/tools.mjs": ADD_TOOL,
  });
  const args = ["--config", "conf/c.yaml", "--data-dir", "data", ...SANDBOX];
  const first = await startServe(cwd, args);
  const chat = chatAt(first.url);
  const { content, container } = await chat.say();
  expect(content.at(-1).text).toBe("Got 3\n");
  expect((await first.stop()).code).toBe(0);
  expect([existsSync(join(cwd, "data/callpen.db")), existsSync(join(cwd, "conf/unused"))]).toEqual([true, false]);

  const second = await startServe(cwd, args);
  const again = await clientAt(second.url).messages.create(chat.request("Again."));
  expect(again.container.id).toBe(container.id);
  expect(resultIn(again).stdout).toBe("again\n");
});

test.each([
  ["SIGTERM lets a request finish, even if it comes twice", "SIGTERM", "Got released"],
  ["SIGINT does not wait for a request, and tells it not to retry", "SIGINT", "503, retry: false"],
] as const)("%s", async (_name, signal, outcome) => {
  const cwd = folderWith({
    "s.json": scriptOf("print(await hold(), end='')"),
    "tools.mjs": `const released = new Promise((resolve) => process.on("SIGUSR2", () => resolve("released")));
      export default [{ name: "hold", description: "", run: () => (console.error("holding"), released) }];`,
  });
  const { url, output, child, stop } = await startServe(cwd, [
    "--script",
    "s.json",
    "--tools",
    "tools.mjs",
    ...SANDBOX,
  ]);
  const answer = chatAt(url)
    .say()
    .then(
      ({ content }) => content.at(-1).text,
      ({ status, headers }) => `${status}, retry: ${headers?.get("x-should-retry")}`,
    );
  await expect.poll(() => output.stderr).toContain("holding");
  const ended = stop(signal);
  await expect
    .poll(() =>
      fetch(`${url}/healthz`).then(
        () => "open",
        () => "closed",
      ),
    )
    .toBe("closed");
  if (signal === "SIGTERM") for (const next of ["SIGTERM", "SIGUSR2"] as const) child.kill(next);
  expect(await answer).toBe(outcome);
  expect((await ended).code).toBe(0);
});

test("a port in use is named, and the backend that was chosen is kept in the data folder", async () => {
  const cwd = folderWith({ "s.json": ["Hi."] });
  const port = await takenPort();
  const args = ["serve", "--script", "s.json", "--port", `${port}`];
  const { code, stderr } = await callpen(cwd, [...args, ...SANDBOX]);
  expect(code).toBe(OWN_FAILURE);
  expect(stderr).toMatch(new RegExp(`^callpen: Cannot listen on port ${port}: .*EADDRINUSE`, "m"));
  const database = join(cwd, "callpen-data/callpen.db");
  expect(await withStore(database, (store) => store.setting("backend"))).toBe(defaultBackend.sandbox.backend);

  // With the engine down, `auto` alone would go on with bubblewrap.
  await withStore(database, (store) => store.saveSetting("backend", "docker"));
  const withoutEngine = await callpen(cwd, args, { env: { DOCKER_HOST: `unix://${cwd}/none.sock` } });
  expect(withoutEngine.stderr).toMatch(/No Docker engine answers.*data folder.*--sandbox/s);
});

test("a recording holds no credential, and replays with no model, tools module or MCP server", SLOW, async () => {
  const echoing = { ...listing("t"), "tools/call": { content: [{ type: "text", text: `key ${TOKEN}` }] } };
  const s = cannedServer(echoing, { env: { API_KEY: "${THE_KEY}" } });
  const cwd = folderWith({
    "c.json": { script: "s.json", tools: "tools.mjs", mcpServers: { s } },
    "s.json": scriptOf("print(await add(a=1, b=2), await s_t())"),
    "tools.mjs": ADD_TOOL,
  });
  const args = ["--config", "c.json", ...SANDBOX];
  const recording = await startServe(cwd, [...args, "--record", "tapes/t.json"], { env: { THE_KEY: TOKEN } });
  expect((await chatAt(recording.url).say()).content.at(-1).text).toBe("Got 3 key [redacted]\n");
  const { code, stderr } = await recording.stop("SIGTERM");
  expect(code).toBe(0);
  expect(readFileSync(join(cwd, "tapes/t.json"), "utf8") + stderr).not.toContain("dummy");

  rmSync(join(cwd, "s.json"));
  writeFileSync(join(cwd, "tools.mjs"), "throw new Error('loaded')");
  const replay = await startServe(cwd, [...args, "--replay", "tapes/t.json"]);
  expect((await refusalOf(chatAt(replay.url).say("Stop."))).message).toMatch(/- .*Go\.\n\+ .*Stop\./);
  expect((await chatAt(replay.url).say()).content.at(-1).text).toBe("Got 3 key [redacted]\n");
  expect(await replay.stop()).toMatchObject({ code: OWN_FAILURE, stderr: expect.stringContaining("does not match") });
});
