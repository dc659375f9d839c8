// One machine: a new gateway on the same data folder goes on where the last one stopped.
import { once } from "node:events";
import { cpSync, readdirSync, renameSync, statSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import Database from "libsql";
import { describe, expect, onTestFinished, test } from "vitest";
import { backends } from "../support/backends.ts";
import { Chat, callsIn, refusalOf, resultIn } from "../support/messages-client.ts";
import { SLOW } from "../support/slow.ts";
import { deployment, turnsOf } from "./deployment.ts";

/** No log could bring these back: they exist only in the one Python process. */
const REAL_STATE = `import os
secret, numbers = os.urandom(8).hex(), iter(range(9))
open("kept", "w").write(secret)
print("before")
for _ in range(2):
    print(await lookup(secret=secret, n=next(numbers)))`;

const failed = (request: Promise<unknown>) =>
  request.then(() => expect.fail("it was answered")).catch((error) => error);

describe.each(backends)("on $name", (backend) => {
  test("a paused script outlives SIGKILL, an idle container outlives SIGTERM, and neither outlives SIGINT", async () => {
    const site = deployment(turnsOf(REAL_STATE, "print(secret, open('kept').read(), next(numbers))"), { backend });
    const first = await site.start();
    const chat = new Chat(first.client);
    const [{ input }] = callsIn(await chat.say());
    await first.stop("SIGKILL");

    const second = await site.start();
    chat.client = second.client;
    expect(callsIn(await chat.answer(() => "one"))).toMatchObject([{ input: { secret: input.secret, n: 1 } }]);
    expect(resultIn(await chat.answer(() => "two"))).toMatchObject({ stdout: "before\none\ntwo\n", stderr: "" });
    expect((await second.stop("SIGTERM")).code).toBe(0);

    const third = await site.start();
    chat.client = third.client;
    expect(resultIn(await chat.say())).toMatchObject({ stdout: `${input.secret} ${input.secret} 2\n`, stderr: "" });
    expect(await site.sandboxes()).not.toEqual([]);
    await third.stop("SIGINT");
    expect(await site.sandboxes()).toEqual([]);
  });
});

test("a host call that a crash cuts off is not made again, and the code is told that its outcome is unknown", async () => {
  const site = deployment(
    turnsOf(`await lookup()
print(await effect(key="before"))
try:
    await hold(key="cut")
except RuntimeError as error:
    print(error)
print(await effect(key="after"))`),
  );
  const first = await site.start();
  const chat = new Chat(first.client);
  await chat.say();
  const continuation = chat.continuation();
  const cut = failed(chat.send(continuation));
  await expect.poll(site.calls).toContain("cut");
  await first.stop("SIGKILL");
  await cut;

  chat.client = (await site.start()).client;
  const { stdout } = resultIn(await chat.send(continuation));
  expect(stdout).toMatch(/^did before\nThe outcome of this call to hold is unknown.*\ndid after\n$/);
  expect(site.calls()).toEqual(["before", "cut", "after"]);
  const records = (await site.command("audit", "export")).stdout;
  expect(records).toMatch(/"event":"run.adopted".*\n(?:.*\n)*.*"tool":"hold","status":"unknown"/);
});

test("a pending approval keeps its id, can be given while no gateway runs, and budgets carry over", SLOW, async () => {
  const policy = [
    { tool: "hold", action: "ask" },
    { tool: "effect", action: "allow", maxCalls: 2 },
  ];
  const script = `await effect(key="one")
print(await hold(key="approved"))
print(await asyncio.gather(effect(key="two"), effect(key="three"), return_exceptions=True))`;
  const site = deployment(turnsOf(script), { policy, limits: { approvalPauseMs: 100 } });
  site.release();
  const first = await site.start();
  const chat = new Chat(first.client);
  expect((await chat.say()).stop_reason).toBe("pause_turn");
  const listed = (await site.command("approvals", "list")).stdout;
  await first.stop("SIGKILL");

  const second = await site.start();
  expect((await second.client.messages.create(chat.request())).stop_reason).toBe("pause_turn");
  await second.stop("SIGTERM");
  expect(site.calls()).toEqual(["one"]);
  expect((await site.command("approvals", "approve", listed.split("\t")[0])).code).toBe(0);

  const { client } = await site.start();
  const stdout = async () => resultIn(await client.messages.create(chat.request()))?.stdout;
  await expect.poll(stdout).toMatch(/^held approved\n\['did two', PermissionError\(.*maxCalls/);
  expect(site.calls()).toEqual(["one", "approved", "two"]);
});

test("a sandbox that is really gone gives a result that says so, and the container goes on", async () => {
  const site = deployment(turnsOf("await effect(key='a'); x = 1; await lookup()", "print('x' in globals())"));
  const first = await site.start();
  const chat = new Chat(first.client);
  await chat.say();
  await first.stop("SIGKILL");
  await site.stopSandboxes();

  chat.client = (await site.start()).client;
  expect(resultIn(await chat.answer())).toMatchObject({
    return_code: 1,
    stderr:
      "[The sandbox was lost: it no longer exists. Tool calls that finished: effect (1). Variables and files are gone.]\n",
  });
  expect(resultIn(await chat.say())).toMatchObject({ stdout: "False\n", stderr: "" });
});

test(
  "with no request, the new gateway keeps the clocks, and stops a run that nobody can come back for",
  SLOW,
  async () => {
    const script = `open("kept", "w").write("content")
try:
    await (lookup() if "lookup" in globals() else hold(key="cut"))
except Exception as error:
    print(await effect(key=type(error).__name__))`;
    const site = deployment(turnsOf(script, "print(open('kept').read())"), {
      limits: { toolWaitMs: 4000, idleMs: 500 },
    });
    const first = await site.start();
    const [paused, abandoned] = [new Chat(first.client), new Chat(first.client)];
    abandoned.fields = { tools: [abandoned.request().tools[0]] };
    const cut = failed(abandoned.say());
    await paused.say();
    await expect.poll(site.calls).toEqual(["cut"]);
    await first.stop("SIGKILL");
    await cut;
    const left = await site.sandboxes();
    expect(left).toHaveLength(2);

    paused.client = (await site.start()).client;
    const stillThere = async () => (await site.sandboxes()).filter((id) => left.includes(id));
    await expect.poll(stillThere, { interval: 300 }).toEqual([]);
    expect(site.calls()).toEqual(["cut", "TimeoutError"]);
    expect(resultIn(await paused.answer()).stdout).toBe("did TimeoutError\n");
    expect(resultIn(await paused.say()).stdout).toBe("content\n");
  },
);

test(
  "a first request with an Idempotency-Key rejoins its run after a crash, and other answers are still refused",
  SLOW,
  async () => {
    const site = deployment(
      turnsOf("await asyncio.gather(hold(key='once'), return_exceptions=True)\nprint(await lookup())"),
    );
    const first = await site.start();
    const chat = new Chat(first.client);
    const send = () => chat.send(chat.request("Go."), { headers: { "idempotency-key": "k" } });
    const cut = failed(send());
    await expect.poll(site.calls).toEqual(["once"]);
    await first.stop("SIGKILL");
    await cut;

    const second = await site.start();
    chat.client = second.client;
    expect(callsIn(await send())).toHaveLength(1);
    const other = chat.continuation(() => "other");
    expect(resultIn(await chat.answer(() => "first")).stdout).toBe("first\n");
    await second.stop("SIGKILL");
    expect((await refusalOf((await site.start()).client.messages.create(other))).status).toBe(400);
    expect(site.calls()).toEqual(["once"]);
  },
);

test("the new gateway stops a sandbox that no container names", SLOW, async () => {
  const site = deployment(["Hi."]);
  await (await site.start()).stop("SIGKILL");
  // As if the gateway had died between starting it and linking it.
  await site.withBackend((backend) => backend.start("0000-stray"));
  expect(await site.sandboxes()).toEqual(["0000-stray"]);
  await site.start();
  // Sooner than the 30 s after which a guest that was never linked exits by itself.
  await expect.poll(site.sandboxes, { interval: 200, timeout: 20_000 }).toEqual([]);
});

test("a start that fails costs no paused script, and a full pool still takes its continuation", SLOW, async () => {
  const site = deployment(turnsOf("print(await lookup())"), { limits: { sandboxes: 1 } });
  const first = await site.start();
  const chat = new Chat(first.client);
  await chat.say();
  await first.stop("SIGTERM");
  const taken = createServer().listen(0, "127.0.0.1");
  await once(taken, "listening");
  onTestFinished(() => void taken.close());
  await expect(site.start(taken.address().port)).rejects.toThrow("EADDRINUSE");

  chat.client = (await site.start()).client;
  expect(resultIn(await chat.answer(() => "kept")).stdout).toBe("kept\n");
});

test("an approval of a client's call is not asked for again", SLOW, async () => {
  const policy = [{ tool: "lookup", action: "ask" }];
  const site = deployment(turnsOf("await lookup()"), { policy, limits: { approvalPauseMs: 100 } });
  const first = await site.start();
  const chat = new Chat(first.client);
  await chat.say();
  const database = new Database(join(site.cwd, "data/callpen.db"));
  onTestFinished(() => void database.close());
  database.exec("pragma busy_timeout = 5000; update approvals set approved = 1");
  await expect.poll(() => database.prepare("select state from containers").get().state).toContain('"stage":"allow"');
  await first.stop("SIGKILL");
  expect(callsIn(await (await site.start()).client.messages.create(chat.request()))).toHaveLength(1);
});

test.for(backends)("on $name, a copy of a live data folder leaves its sandboxes alone", SLOW, async (backend) => {
  const script = turnsOf("print(await lookup())");
  const [site, copy] = [deployment(script, { backend }), deployment(script, { backend })];
  const original = await site.start();
  const chat = new Chat(original.client);
  await chat.say();
  const filter = (path) => !statSync(path).isSocket();
  cpSync(join(site.cwd, "data"), join(copy.cwd, "data"), { recursive: true, filter });

  const second = await copy.start();
  const lost = await second.client.messages.create(chat.continuation(() => "to the copy"));
  expect(resultIn(lost).stderr).toContain("The sandbox was lost");
  await second.stop("SIGINT");
  expect(second.output.stderr).toContain("is a copy");

  // A folder that was only renamed is still the original.
  await original.stop("SIGTERM");
  renameSync(join(site.cwd, "data"), join(site.cwd, "moved"));
  const renamed = await site.start(0, { flags: ["--data-dir", "moved"] });
  chat.client = renamed.client;
  expect(resultIn(await chat.answer(() => "kept")).stdout).toBe("kept\n");
  await renamed.stop("SIGINT");
});

test("a crash while a run's files are stored leaves each of them stored once", SLOW, async () => {
  const code = "await lookup()\nopen('outputs/a', 'w').write('a')\nopen('outputs/b', 'w').truncate(60 << 20)";
  const site = deployment(turnsOf(code));
  const first = await site.start();
  const chat = new Chat(first.client);
  await chat.say();
  const [request, blobs] = [chat.continuation(), join(site.cwd, "data/blobs")];
  const cut = failed(chat.send(request));
  await expect.poll(() => readdirSync(blobs), { interval: 2 }).toHaveLength(2);
  await first.stop("SIGKILL");
  await cut;

  const { client } = await site.start();
  const named = resultIn(await client.messages.create(request)).content.map(({ file_id }) => file_id);
  expect((await client.files.list()).data.map(({ id }) => id)).toEqual(named.toReversed());
  expect([named.length, readdirSync(blobs).length]).toEqual([2, 2]);
});

test("idle containers that the new gateway has no room for are archived, and keep their files", SLOW, async () => {
  const site = deployment(turnsOf("open('kept', 'w').write('content')", "print(open('kept').read())"));
  const first = await site.start();
  const chats = [1, 2, 3].map(() => new Chat(first.client));
  for (const chat of chats) await chat.say();
  await first.stop("SIGTERM");

  const { client } = await site.start(0, { flags: ["--limit", "sandboxes=1"] });
  await expect.poll(() => readdirSync(join(site.cwd, "data/blobs"))).toHaveLength(2);
  for (const chat of chats)
    expect(resultIn(await client.messages.create(chat.request("Read."))).stdout).toBe("content\n");
});
