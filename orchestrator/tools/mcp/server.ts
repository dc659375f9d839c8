import type { ForwardHeaders } from "../../core/forward-headers.ts";

export type Address =
  | { command: string; args: string[]; env: Record<string, string>; cwd: string | undefined }
  | { url: string; headers: Record<string, string> };

/** One MCP server, with its variables filled in. */
export interface McpServer {
  name: string;
  address: Address;
  /** The `${VAR}`s that went into `address`, whose names tell which values are credentials. */
  variables: Record<string, string>;
  /** Only a server with a URL has them. */
  forwardHeaders?: ForwardHeaders | undefined;
  deferLoading: boolean;
  offers(toolName: string): boolean;
}
