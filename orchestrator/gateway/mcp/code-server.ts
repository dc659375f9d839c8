// callpen as an MCP server: one tool that runs code. `callpen mcp` and `/mcp` differ only in where the code runs.
import type { CallToolResult, McpServer, ServerContext } from "@modelcontextprotocol/server";
import { z } from "zod";
import { missingPeer } from "../../core/peers.ts";
import { identity } from "../../core/version.ts";
import { describeRun } from "../../turn/result-text.ts";
import type { Attachments } from "./attachments.ts";

export const TOOL_NAME = "code_execution";

const CODE = z.object({ code: z.string() });
const CODE_AND_CONTAINER = CODE.extend({
  container: z
    .string()
    .nullish()
    .describe("The id from an earlier result, to keep its variables and files. Without it, the code starts afresh."),
});

export type Sdk = typeof import("@modelcontextprotocol/server");
export type CodeArguments = z.output<typeof CODE_AND_CONTAINER>;
export type McpRequest = ServerContext["mcpReq"];

interface CodeServerOptions {
  description: string;
  /** Where no connection or session tells one client from another, the model has to name its container. */
  takesContainer: boolean;
  run(input: CodeArguments, request: McpRequest): Promise<CallToolResult>;
}

export function loadSdk(): Promise<Sdk> {
  return import("@modelcontextprotocol/server").catch(missingPeer("MCP", "@modelcontextprotocol/server@2"));
}

export function codeServer(sdk: Sdk, { description, takesContainer, run }: CodeServerOptions): McpServer {
  const server = new sdk.McpServer(identity(), { capabilities: { tools: { listChanged: false } } });
  const inputSchema = takesContainer ? CODE_AND_CONTAINER : CODE;
  server.registerTool(TOOL_NAME, { description, inputSchema }, (input, { mcpReq }) => run(input, mcpReq));
  return server;
}

/** The output is in the same words as a model gets through the Messages API. */
export function runResult(
  { stdout, stderr, returnCode }: { stdout: string; stderr: string; returnCode: number },
  { notices, blocks }: Pick<Attachments, "notices" | "blocks">,
): CallToolResult {
  const output = describeRun({ type: "code_execution_result", stdout, stderr, return_code: returnCode });
  const texts = [output, notices.join("\n")].filter(Boolean);
  return { content: [...texts.map((text) => ({ type: "text" as const, text })), ...blocks], isError: returnCode !== 0 };
}

export function errorResult(text: string): CallToolResult {
  return { content: [{ type: "text", text }], isError: true };
}
