// One HTTP MCP server that many users share.
import { expect, onTestFinished, test, vi } from "vitest";
import { connectMcp } from "../../orchestrator/index.ts";
import { UserConnections } from "../../orchestrator/tools/mcp/user-connections.ts";
import { connected } from "../mcp/servers.ts";
import { mcpService, SECRET, tokenOf } from "./service.ts";

async function shared(options = {}) {
  const service = await mcpService(options);
  onTestFinished(service.close);
  const mcp = await connected({ mcpServers: { crm: service.entry } });
  const call = (name: string, owner?: string, input = {}, user = owner) => {
    const context = { signal: AbortSignal.any([]), user, headers: owner ? { authorization: tokenOf(owner) } : {} };
    return mcp.tools.find((tool) => tool.name === `crm_${name}`).run(input, context) as Promise<string>;
  };
  return { ...service, mcp, call };
}

test.each([true, false])("calls that overlap each go as their own user (sessions: %s)", async (hasSessions) => {
  const { call, requests } = await shared({ hasSessions });
  const owners = ["ann", "bob", "ann", "bob", "eve", "ann"];
  expect(await Promise.all(owners.map((owner, at) => call("whoami", owner, { ms: 30 - 5 * at })))).toEqual(owners);
  expect(requests.every(({ headers }) => headers["x-app"] === "callpen")).toBe(true);
});

test("a user who brings no token does not get the operator's, which only lists the tools", async () => {
  const { call, requests } = await shared();
  expect(requests[0].owner).toBe("operator");
  expect(await call("whoami")).toBe("nobody");
});

test("a session serves one user and one token, is opened again if it is lost, and ends at the close", async () => {
  const { call, sessions, mcp } = await shared();
  await call("whoami", "ann");
  await call("whoami", "ann");
  expect(sessions.size).toBe(2);
  expect(await call("whoami", "ann-renewed", {}, "ann")).toBe("ann-renewed");
  await Promise.all(["bob", "eve"].map((user) => call("whoami", undefined, {}, user)));
  expect(sessions.size).toBe(5);
  sessions.clear();
  expect(await call("whoami", "ann")).toBe("ann");
  await mcp.close();
  expect(sessions.size).toBe(0);
  await expect(call("whoami", "ann")).rejects.toThrow("is closed");
});

test("a token that is refused fails only its own user's call, and no error repeats it", async () => {
  const { call } = await shared();
  const [refused, other] = await Promise.all([call("whoami", "expired").catch(String), call("whoami", "bob")]);
  expect(refused).toMatch(/so the call was not made.*401/);
  expect(refused).not.toContain(SECRET);
  expect(other).toBe("bob");
  // The error is cut short in the middle of the token.
  expect(await call("echo_token", "ann", { padding: 980 }).catch(String)).toMatch(/xBearer \[redacted\]/);
});

test("a token does not follow a redirect to another origin", async () => {
  const { call, strays } = await shared();
  await expect(call("whoami", "moved")).rejects.toThrow("the call was not made");
  expect(strays).toEqual([]);
});

test("idle connections end after five minutes, or when there are over a hundred, but never under a call", async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const closed = [];
  const users = new UserConnections(({ n }) => ({ close: async () => void closed.push(n) }));
  const use = (n: string, work = async () => {}) => users.use({ signal: undefined, headers: { n } }, work);
  void use("busy", () => new Promise(() => {}));
  for (const n of ["busy", ...Array(100).keys(), 0, 100]) await use(`${n}`);
  expect(closed).toEqual(["1"]);
  vi.advanceTimersByTime(300_000);
  expect(closed).toHaveLength(101);
  expect(closed).not.toContain("busy");
});

test("a stdio server cannot have forwardHeaders", async () => {
  const mcpServers = { local: { command: "true", forwardHeaders: ["authorization"] } };
  await expect(connectMcp({ mcpServers })).rejects.toThrow("has forwardHeaders, which need a url");
});
