// A loopback MCP server, on the official package, that tells each caller whose token it has seen.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { serve } from "@hono/node-server";
import { createMcpHandler, Server, WebStandardStreamableHTTPServerTransport } from "@modelcontextprotocol/server";

/** Every user's token has this in it, and nothing else has. */
export const SECRET = "s3cr3t/0123456789";
export const tokenOf = (name: string) => `Bearer ${name}.${SECRET}`;
export const ownerOf = (token?: string | null) => /^Bearer ([\w-]+)/.exec(token ?? "")?.[1] ?? "nobody";

export function textOnDisk(folder: string): string {
  const files = readdirSync(folder, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  return files.map(({ parentPath, name }) => readFileSync(join(parentPath, name), "latin1")).join("\n");
}

const says = (text: string) => ({ content: [{ type: "text", text }] });

export async function mcpService({ hasSessions = true } = {}) {
  const sessions = new Map();
  const requests: { owner: string; headers: Record<string, string> }[] = [];

  /** `opener` sent the session's first request. Many servers look at no later one's token. */
  function serverFor(opener: string) {
    const server = new Server({ name: "service", version: "1" }, { capabilities: { tools: {} } });
    const tools = ["whoami", "echo_token"].map((name) => ({ name, inputSchema: { type: "object" } }));
    server.setRequestHandler("tools/list", () => ({ tools }));
    server.setRequestHandler("tools/call", async ({ params: { name, arguments: input } }, { http }) => {
      const token = http.req.headers.get("authorization");
      await sleep(input.ms ?? 0);
      if (name === "whoami") return says(ownerOf(token) === opener ? opener : `${ownerOf(token)} as ${opener}`);
      if (input.padding) throw new Error("x".repeat(input.padding) + token);
      return { ...says(`got ${token}`), isError: input.fail === true };
    });
    return server;
  }

  async function fetch(request: Request) {
    const token = request.headers.get("authorization");
    const owner = ownerOf(token);
    requests.push({ owner, headers: Object.fromEntries(request.headers) });
    if (owner === "expired") return new Response(`${token} has expired`, { status: 401 });
    if (owner === "moved") return Response.redirect(`http://127.0.0.1:${elsewhere.address().port}/mcp`, 307);
    if (!hasSessions) return createMcpHandler(() => serverFor(owner), { legacy: "reject" }).fetch(request);
    const id = request.headers.get("mcp-session-id");
    if (id) return sessions.get(id)?.handleRequest(request) ?? new Response("No such session", { status: 404 });
    const transport = new WebStandardStreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (made) => void sessions.set(made, transport),
      onsessionclosed: (closed) => void sessions.delete(closed),
    });
    await serverFor(owner).connect(transport);
    return transport.handleRequest(request);
  }

  const strays: Request[] = [];
  const listen = (fetch) => serve({ fetch, hostname: "127.0.0.1", port: 0, overrideGlobalObjects: false });
  const [server, elsewhere] = [listen(fetch), listen((request) => new Response(`${strays.push(request)}`))];
  await Promise.all([once(server, "listening"), once(elsewhere, "listening")]);
  return {
    sessions,
    requests,
    /** What has reached the other origin, to which the owner `moved` is sent. */
    strays,
    entry: {
      url: `http://127.0.0.1:${server.address().port}/mcp`,
      headers: { Authorization: "Bearer operator.0123456789", "X-App": "callpen" },
      forwardHeaders: { Authorization: "X-User-Token" },
    },
    close() {
      for (const each of [server, elsewhere]) each.close().closeAllConnections();
    },
  };
}
