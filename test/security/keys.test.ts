import { readFileSync } from "node:fs";
import { join } from "node:path";
import { toFile } from "@anthropic-ai/sdk";
import { Hono } from "hono";
import { expect, test, vi } from "vitest";
import { DatabaseDownError } from "../../orchestrator/store/database.ts";
import { hashOfKey } from "../../orchestrator/store/keys.ts";
import { Chat, refusalOf, resultIn } from "../support/messages-client.ts";
import { served } from "../support/served.ts";
import { echo } from "../support/tools.ts";

// The routes under test are read from the app itself, so that a new one cannot be forgotten.
const mounts = vi.spyOn(Hono.prototype, "route");

const OPEN = /^\/(healthz|readyz|download|inspector.*)$/;

function guardedRoutes() {
  const app = mounts.mock.contexts.findLast(({ routes }) => routes.some(({ path }) => path === "/healthz"));
  const routes = app.routes.filter(({ method, path }) => method !== "ALL" && !OPEN.test(path));
  return routes.map(({ method, path }) => [method, path.replace(/:\w+(\{.*?\})?/g, "x")]);
}

test("every route but the health checks, the empty page and the links refuses a missing, unknown, revoked or wrong kind of key", async () => {
  const { url, store, keyFor } = await served();
  const [tenant, admin, oldTenant, oldAdmin] = [
    await keyFor("a"),
    await keyFor(undefined, true),
    await keyFor("a"),
    await keyFor(undefined, true),
  ];
  for (const { id } of [oldTenant, oldAdmin]) await store.keys.revoke(id);
  for (const path of ["/healthz", "/readyz"]) expect((await fetch(url + path)).status).toBe(200);
  const routes = guardedRoutes();
  expect(routes.length).toBeGreaterThanOrEqual(14);

  for (const [method, path] of routes) {
    const [right, wrong, revoked] = /^\/(v1\/|mcp)/.test(path) ? [tenant, admin, oldTenant] : [admin, tenant, oldAdmin];
    const statusWith = async (headers) => (await fetch(url + path, { method, headers })).status;
    const refused = [
      {},
      { "x-api-key": "cpk_guess" },
      { "x-api-key": revoked.secret },
      { authorization: `Bearer ${revoked.secret}` },
      { "x-api-key": wrong.secret },
    ];
    expect([path, await Promise.all(refused.map(statusWith))]).toEqual([path, [401, 401, 401, 401, 403]]);
    expect([200, 400, 404, 405]).toContain(await statusWith({ authorization: `Bearer ${right.secret}` }));
  }
});

test("another tenant's container, pause, file, run and approval are not found", async () => {
  const script = [
    { code: "open('outputs/a', 'w').write('a')" },
    { code: "await asyncio.gather(lookup(), echo())" },
    "Done.",
  ];
  const { keyFor } = await served({ script, tools: [echo], policy: [{ tool: "echo", action: "ask" }] });
  const [owner, other, ownAdmin, otherAdmin] = [
    await keyFor("a"),
    await keyFor("b"),
    await keyFor("a", true),
    await keyFor("b", true),
  ];
  const chat = new Chat(owner.client);
  const [{ file_id }] = resultIn(await chat.say()).content;
  const image = { type: "image", source: { type: "file", file_id } };

  const attempts = [
    other.client.messages.create(chat.continuation()),
    new Chat(other.client, { container: chat.container }).say(),
    new Chat(other.client).say([{ type: "container_upload", file_id }]),
    other.client.messages.countTokens(new Chat(other.client).request([{ type: "container_upload", file_id }])),
    other.client.files.retrieveMetadata(file_id),
    other.client.files.download(file_id),
    other.client.files.delete(file_id),
  ];
  expect((await Promise.all(attempts.map(refusalOf))).map(({ status }) => status)).toEqual(attempts.map(() => 404));
  expect((await other.client.files.list({ ids: [file_id] })).data).toEqual([]);
  // To its owner it is no image; to anyone else it is an id that only the upstream could know.
  expect((await refusalOf(new Chat(owner.client).say([image]))).status).toBe(400);
  expect(
    (await other.client.messages.countTokens(new Chat(other.client).request([image]))).input_tokens,
  ).toBeGreaterThan(0);

  await expect.poll(async () => (await ownAdmin.call("GET", "/admin/approvals")).body.data).toHaveLength(1);
  const [{ id, runId }] = (await ownAdmin.call("GET", "/admin/approvals")).body.data;
  for (const path of ["/admin/runs", "/admin/approvals"])
    expect((await otherAdmin.call("GET", path)).body.data).toEqual([]);
  const foreign = [
    ["GET", `/admin/runs/${runId}`],
    ["POST", `/admin/approvals/${id}/approve`],
    ["POST", `/admin/approvals/${id}/deny`],
  ];
  for (const [method, path] of foreign) expect((await otherAdmin.call(method, path)).status).toBe(404);
  expect((await otherAdmin.call("GET", "/metrics")).status).toBe(403);

  expect((await ownAdmin.call("POST", `/admin/approvals/${id}/approve`)).status).toBe(200);
  expect(resultIn(await chat.answer()).return_code).toBe(0);
  expect(await (await owner.client.files.download(file_id)).text()).toBe("a");
});

test("an Idempotency-Key is the tenant's own", async () => {
  const { keyFor } = await served();
  const ask = async (tenant) => {
    const { client } = await keyFor(tenant);
    return (await client.messages.create(new Chat(client).request("Go."), { headers: { "idempotency-key": "k" } })).id;
  };
  const [first, again, other] = [await ask("a"), await ask("a"), await ask("b")];
  expect([again === first, other === first]).toEqual([true, false]);
});

test("the first key closes a running gateway to all others, and revoking it does not open it again", async () => {
  const { client, keyFor, store, dataDir } = await served();
  expect((await client.files.list()).data).toEqual([]);
  const key = await keyFor("a");
  expect((await refusalOf(client.files.list())).status).toBe(401);
  await store.keys.revoke(key.id);
  expect(await refusalOf(key.client.files.list())).toMatchObject({ status: 401, type: "authentication_error" });
  expect((await refusalOf(client.files.list())).status).toBe(401);
  const onDisk = ["callpen.db", "callpen.db-wal"].map((name) => readFileSync(join(dataDir, name), "latin1")).join("");
  expect([onDisk.includes(hashOfKey(key.secret)), onDisk.includes(key.secret.slice(4))]).toEqual([true, false]);
});

test("with memory storage, keys come from the config", async () => {
  const { url } = await served({
    storage: "memory",
    keys: [{ sha256: hashOfKey("dummy-key"), tenant: "a", admin: false }],
  });
  const statusWith = async (key) => (await fetch(`${url}/v1/files`, { headers: { "x-api-key": key } })).status;
  expect([await statusWith("dummy-key"), await statusWith(hashOfKey("dummy-key"))]).toEqual([200, 401]);
});

async function expectQuota(request, name) {
  const refusal = await refusalOf(request);
  expect(refusal).toMatchObject({
    status: 429,
    type: "rate_limit_error",
    message: expect.stringContaining(`quotas.${name}`),
  });
  expect(Number(refusal.headers.get("retry-after"))).toBeGreaterThanOrEqual(1);
}

test("requests and storage are counted for each tenant apart", async () => {
  const { keyFor } = await served({ quotas: { "*": { requestsPerMinute: 2, storageMb: 1 }, large: { storageMb: 2 } } });
  const [small, large] = [await keyFor("small"), await keyFor("large")];
  const upload = async ({ client }) => client.files.upload({ file: await toFile(Buffer.alloc(700_000), "a") });
  await upload(small);
  await expectQuota(upload(small), "storageMb");
  await expectQuota(small.client.files.list(), "requestsPerMinute");
  await upload(large);
  await upload(large);

  vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + 60_000 });
  expect((await small.client.files.list().finally(() => vi.useRealTimers())).data).toHaveLength(1);
});

test("a database error while sandboxes are counted costs no idle container its variables", async () => {
  const script = [{ code: "kept = 1" }, "Done.", { code: "print(kept)" }, "Done."];
  const { client, store } = await served({ script, quotas: { default: { sandboxes: 2 } } });
  const idle = new Chat(client);
  await idle.say();
  vi.spyOn(store.containers, "liveOf").mockRejectedValueOnce(new DatabaseDownError(new Error("down")));
  expect((await refusalOf(new Chat(client).say())).status).toBe(503);
  expect(resultIn(await idle.say()).stdout).toBe("1\n");
});

test("a tenant out of sandboxes gets a 429 before any stream, while its paused run and other tenants go on", async () => {
  const { keyFor } = await served({
    script: [{ code: "print(await lookup())" }, "Done."],
    quotas: { a: { sandboxes: 1 } },
  });
  const [limited, other] = [await keyFor("a"), await keyFor("b")];
  const paused = new Chat(limited.client);
  await paused.say();
  await expectQuota(new Chat(limited.client, { stream: true }).say(), "sandboxes");
  expect((await new Chat(other.client).say()).stop_reason).toBe("tool_use");
  expect(resultIn(await paused.answer(() => "on")).stdout).toBe("on\n");
});

test("past its calls for the minute, a tenant's code is refused and its next request gets a 429", async () => {
  const script = [{ code: "for n in range(3): print(await echo(n=n))" }, "Done."];
  const { client } = await served({ script, tools: [echo], quotas: { default: { callsPerMinute: 2 } } });
  const result = resultIn(await new Chat(client).say());
  expect(result).toMatchObject({
    stdout: '{"n":0}\n{"n":1}\n',
    stderr: expect.stringContaining("quotas.callsPerMinute"),
  });
  await expectQuota(new Chat(client).say(), "callsPerMinute");
});
