// What only /mcp has. What it shares with the other doors is in behaviours.test.ts.
import { describe, expect, test } from "vitest";
import { mcpClient, WITH_SESSIONS, WITHOUT_SESSIONS } from "../support/mcp-client.ts";
import { served } from "../support/served.ts";
import { tool } from "../support/tools.ts";
import { approvalsAt, sharedGateway } from "./gateways.ts";

const effects = [];
const TOOLS = [tool("effect", ({ key }) => effects.push(key)), tool("pay", () => "paid")];
const policy = [{ tool: "pay", action: "ask" }];
const gateway = sharedGateway(() => ({ tools: TOOLS, policy }));
let tenants = 0;

async function connect(options = {}, site = gateway()) {
  const { url, keyFor } = await site;
  const tenant = `tenant-${tenants++}`;
  const [key, admin] = [await keyFor(tenant), await keyFor(tenant, true)];
  return {
    url,
    tenant,
    key,
    approvals: approvalsAt(url, admin.secret),
    ...(await mcpClient(url, key.secret, options)),
  };
}

describe.each([WITH_SESSIONS, WITHOUT_SESSIONS])("in revision %s", (revision) => {
  test("there is one tool, and a chart comes back as an image", async () => {
    const { client, run, key } = await connect({ revision });
    const { tools } = await client.listTools();
    expect(tools).toMatchObject([{ name: "code_execution", inputSchema: { required: ["code"] } }]);
    expect(tools[0].description).toContain("async def effect(");
    expect("container" in tools[0].inputSchema.properties).toBe(revision === WITHOUT_SESSIONS);

    // A JPEG under the wrong name, and what a failed savefig leaves.
    const files = '{"chart.png": bytes([255, 216, 255]), "empty.png": b"", "big.bin": bytes(6 << 20)}';
    const { content } = await run(`for name, data in ${files}.items(): open("outputs/" + name, "wb").write(data)`);
    expect(content.slice(2)).toEqual([
      { type: "image", mimeType: "image/jpeg", data: "/9j/" },
      {
        type: "resource",
        resource: { uri: "callpen:outputs/empty.png", mimeType: "application/octet-stream", text: "" },
      },
    ]);
    const [, id] = /big.bin is too large to attach.*\/v1\/files\/(\w+)\/content/.exec(content[1].text);
    expect((await key.client.files.retrieveMetadata(id)).size_bytes).toBe(6 << 20);
    expect(await run("1 / 0")).toMatchObject({ isError: true, text: expect.stringContaining("ZeroDivisionError") });
  });

  test("a wait for approval is told as progress, and a cancellation withdraws it", async () => {
    const { run, approvals } = await connect({ revision });
    await run("x = 1");
    const [stop, messages] = [new AbortController(), []];
    const call = run("await pay()", { signal: stop.signal, onprogress: ({ message }) => messages.push(message) });
    await expect.poll(() => messages).toContain("Waiting for a person to approve a call.");
    await approvals.waitFor();
    stop.abort();
    await expect(call).rejects.toThrow();
    await expect.poll(approvals.list).toEqual([]);
    expect((await run("print(x)")).text).toBe("1\n");
  });
});

test("code finds a function that the description has no room for", async () => {
  const tools = Array.from({ length: 1000 }, (_, n) => tool(n === 900 ? "refund_order" : `report_${n}`, () => n));
  const { client, run } = await connect({}, served({ tools, storage: "memory", upstream: undefined }));
  const [{ description }] = (await client.listTools()).tools;
  expect([description.length < 2048, description.includes("refund_order")]).toEqual([true, false]);
  expect((await run('print(search_tools("refund"))')).text).toContain("async def refund_order(");
  expect((await run("print(await refund_order())")).text).toBe("900\n");
});

test("a request that is sent twice in a session runs once, and the same code in a new request runs again", async () => {
  const twice = async (url, init) => {
    if (init.body?.includes("tools/call")) await (await fetch(url, init)).text();
    return fetch(url, init);
  };
  const { run } = await connect({ fetch: twice });
  const { content } = await run('await effect(key="twice")');
  expect(content[1].text).toContain("It ran only once");
  await run('await effect(key="twice")');
  expect(effects).toEqual(["twice", "twice"]);
});

test("a session that has ended is not found, and its sandbox is gone", async () => {
  const { url, tenant, key, transport, run } = await connect();
  await run("x = 1");
  const { sessionId } = transport;
  const live = async () => (await gateway()).store.containers.liveOf(tenant);
  expect(await live()).toHaveLength(1);
  await transport.terminateSession();
  expect(await live()).toEqual([]);
  const again = await mcpClient(url, key.secret, { sessionId });
  await expect(again.run("print(x)")).rejects.toThrow("This session has ended");
});

test("a call that waits through a restart is answered, with no retry by the application", async () => {
  const first = await served({ tools: TOOLS, policy });
  const reconnects = [];
  // Only the client's wait before it comes back is cut short.
  const reconnectionScheduler = (now) => void reconnects.push(now);
  const { run, approvals } = await connect({ reconnectionScheduler }, first);
  const call = run('await effect(key="restart")\nprint(await pay())');
  await approvals.waitFor();
  await first.handOver();
  await served({ tools: TOOLS, policy, dataDir: first.dataDir, port: Number(new URL(first.url).port) });
  await expect.poll(() => reconnects).toHaveLength(1);
  reconnects[0]();
  await approvals.decide("approve");
  expect((await call).content).toEqual([{ type: "text", text: "paid\n" }]);
  expect(effects.filter((key) => key === "restart")).toHaveLength(1);
});

test.each([
  [403, { headers: { origin: "https://elsewhere.example" } }],
  [400, { body: "{" }],
  [400, { method: "GET", body: null, headers: { "last-event-id": "made-up" } }],
  [405, { method: "GET", body: null }],
  [404, { headers: { "mcp-session-id": "made up" } }],
  [200, {}],
])("the status is %i for %j", async (status, init) => {
  const { url, key, transport } = await connect();
  const headers = {
    ...{ "x-api-key": key.secret, "mcp-session-id": transport.sessionId, "content-type": "application/json" },
    ...{ accept: "application/json, text/event-stream", ...init.headers },
  };
  const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "ping" });
  expect((await fetch(`${url}/mcp`, { method: "POST", body, ...init, headers })).status).toBe(status);
});
