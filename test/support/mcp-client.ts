// The official MCP client, unmodified, in front of a gateway's /mcp.
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { expect, onTestFinished } from "vitest";

export const WITH_SESSIONS = "2025-11-25";
export const WITHOUT_SESSIONS = "2026-07-28";

export async function mcpClient(url: string, key: string, { revision = WITH_SESSIONS, ...options } = {}) {
  const mode = revision === WITH_SESSIONS ? "legacy" : "auto";
  const client = new Client({ name: "test", version: "1" }, { versionNegotiation: { mode } });
  const requestInit = { headers: { authorization: `Bearer ${key}` } };
  const transport = new StreamableHTTPClientTransport(new URL("/mcp", url), { requestInit, ...options });
  onTestFinished(() => client.close());
  await client.connect(transport);
  if (!options.sessionId) expect(client.getNegotiatedProtocolVersion()).toBe(revision);

  let container: string | undefined;
  /** Like a model, it passes on the container that the last result named. */
  async function run(code: string, callOptions = {}) {
    const result = await client.callTool({ name: "code_execution", arguments: { code, container } }, callOptions);
    const texts = result.content.flatMap(({ text }) => text ?? []);
    container = /"container": "(\w+)"/.exec(texts.at(-1))?.[1] ?? container;
    return { ...result, text: texts[0] };
  }
  return { client, transport, run };
}
