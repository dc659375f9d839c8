// `callpen mcp`: the code server on a pair of streams, with one container for as long as they last.
import type { Readable, Writable } from "node:stream";
import type { CallToolResult } from "@modelcontextprotocol/server";
import type { OutputFile } from "../container/local-files.ts";
import { deferred, onAbort } from "../core/async.ts";
import type { Style } from "../core/style.ts";
import { Attachments } from "../gateway/mcp/attachments.ts";
import { type CodeArguments, codeServer, loadSdk, type McpRequest, runResult } from "../gateway/mcp/code-server.ts";
import { describeCodeTool } from "../gateway/mcp/description.ts";
import type { Container, Pen } from "../pen.ts";
import { Catalogue } from "../tools/catalogue.ts";
import { hostTool, type Tool, type ToolTraits } from "../tools/define.ts";

interface StdioServerOptions {
  pen: Pen;
  /** The pen's tools. */
  tools: readonly Tool[];
  isDenied(tool: ToolTraits): boolean;
  style: Style | undefined;
  /** Where the files that the code hands over are saved, besides being sent in the result. */
  outDir: string | undefined;
  input: Readable;
  output: Writable;
  signal: AbortSignal;
}

/** Resolves when the client hangs up or `signal` aborts. */
export async function serveCode(options: StdioServerOptions): Promise<void> {
  const { pen, tools, isDenied, style, outDir, input, output, signal } = options;
  const sdk = await loadSdk();
  const { serveStdio, StdioServerTransport } = await import("@modelcontextprotocol/server/stdio");
  const description = describeCodeTool(new Catalogue(tools.map(hostTool), { isDenied, style }), pen.sandbox.limits);

  // Opened on first use, since a client starts all its servers whether it needs them or not.
  let container: Promise<Container> | undefined;
  async function run({ code }: CodeArguments, request: McpRequest): Promise<CallToolResult> {
    container ??= pen.open().catch((error: unknown) => {
      container = undefined;
      throw error;
    });
    const attachments = new Attachments();
    const onFile = (file: OutputFile): Promise<void> => attachments.add(file);
    return runResult(await (await container).run(code, { signal: request.signal, outDir, onFile }), attachments);
  }

  const ended = deferred();
  const transport = new StdioServerTransport(input, output);
  const close = transport.close.bind(transport);
  // Whatever the cause: the end of the input, a broken output, or a message past the SDK's limit.
  transport.close = () => close().finally(ended.resolve);
  const serving = serveStdio(() => codeServer(sdk, { description, takesContainer: false, run }), { transport });
  onAbort(signal, ended.resolve);
  await ended.promise;
  await serving.close();
}
