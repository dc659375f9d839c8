import { once } from "node:events";
import { serve } from "@hono/node-server";
import { createMcpHandler, Server, WebStandardStreamableHTTPServerTransport } from "@modelcontextprotocol/server";
import { expect, onTestFinished, test } from "vitest";
import { testPen } from "../support/backends.ts";
import { recordLogs } from "../support/logs.ts";
import { tool } from "../support/tools.ts";
import { call, connected } from "./servers.ts";

/** A server whose tools are `names`. `announce` tells its clients of a change, in the way of its revision. */
async function changingServer(hasSessions: boolean) {
  const state = { names: ["one"], streams: 0, sessions: new Map() };
  function makeServer() {
    const server = new Server({ name: "changing", version: "1" }, { capabilities: { tools: { listChanged: true } } });
    server.setRequestHandler("tools/list", () => ({
      tools: state.names.map((name) => ({ name, inputSchema: { type: "object" } })),
    }));
    server.setRequestHandler("tools/call", ({ params }) => ({ content: [{ type: "text", text: params.name }] }));
    return server;
  }
  async function withSessions(request) {
    const id = request.headers.get("mcp-session-id");
    if (id) {
      const response = await state.sessions.get(id)?.transport.handleRequest(request);
      state.streams += Number(request.method === "GET");
      return response ?? new Response("No such session", { status: 404 });
    }
    const server = makeServer();
    const transport = new WebStandardStreamableHTTPServerTransport({
      sessionIdGenerator: () => crypto.randomUUID(),
      onsessioninitialized: (made) => void state.sessions.set(made, { server, transport }),
    });
    await server.connect(transport);
    return transport.handleRequest(request);
  }
  const handler = createMcpHandler(makeServer, { legacy: "reject" });
  const http = serve({ fetch: hasSessions ? withSessions : handler.fetch, hostname: "127.0.0.1", port: 0 });
  await once(http, "listening");
  onTestFinished(() => void http.close().closeAllConnections());
  async function announce(...names: string[]) {
    if (hasSessions) await expect.poll(() => state.streams).toBeGreaterThan(0);
    state.names = names;
    handler.notify.toolsChanged();
    for (const { server } of state.sessions.values()) await server.sendToolListChanged();
  }
  return { state, http, announce, url: `http://127.0.0.1:${http.address().port}/mcp` };
}

const namesOf = ({ tools }) => tools.map(({ name }) => name);

test("a pen follows an announced list, within the entry's filter, and keeps its tools at a clash", async () => {
  const { url, announce } = await changingServer(true);
  const { logger, lines } = recordLogs();
  const mcp = await connected({ mcpServers: { s: { url, excludeTools: ["hidden"] } } }, { logger });
  const own = tool("s_own", () => "mine");
  const pen = await testPen({ tools: [own, ...mcp.tools] });
  const container = await pen.open();
  mcp.onChange((tools) => pen.setTools([own, ...tools]));
  const printed = async () =>
    (await container.run("print(*[await f() for n, f in sorted(globals().items()) if n[:2] == 's_'])")).stdout;
  expect(await printed()).toBe("one mine\n");

  await announce("two", "hidden");
  await expect.poll(() => namesOf(mcp)).toEqual(["s_two"]);
  expect(await printed()).toBe("mine two\n");

  await announce("own");
  await expect.poll(() => JSON.stringify(lines)).toMatch(/left out: Two tools are named/);
  expect([namesOf(mcp), await printed()]).toEqual([["s_two"], "mine two\n"]);
});

test("a server without sessions is subscribed to, again after a cut, and a late listener is told", async () => {
  const { url, http, announce } = await changingServer(false);
  const mcp = await connected({ mcpServers: { s: { url } } });
  // The first may be seen only because subscribing reads the list. The second needs the announcement.
  for (const name of ["two", "three"]) {
    await announce(name);
    await expect.poll(() => namesOf(mcp)).toEqual([`s_${name}`]);
  }
  http.closeAllConnections();
  await announce("four");
  await expect.poll(() => namesOf(mcp)).toEqual(["s_four"]);
  expect(namesOf({ tools: await new Promise((resolve) => mcp.onChange(resolve)) })).toEqual(["s_four"]);
});

test("the list is read again when a call has had to open a new session", async () => {
  const { url, state } = await changingServer(true);
  const mcp = await connected({ mcpServers: { s: { url } } });
  state.names = ["one", "two"];
  state.sessions.clear();
  expect(await call(mcp.tools, "s_one")).toBe("one");
  await expect.poll(() => namesOf(mcp)).toEqual(["s_one", "s_two"]);
});
