// Each door as an application uses it, through its vendor's own client. To add a door to the suite, add it here.
import Anthropic from "@anthropic-ai/sdk";
import { mcpClient, WITH_SESSIONS, WITHOUT_SESSIONS } from "../support/mcp-client.ts";
import { Chat, CODE_TOOL, callsIn, clientTool } from "../support/messages-client.ts";

export interface Connection {
  url: string;
  key: string;
  model: string;
  fetch: typeof fetch;
}

/** One turn of a conversation: has this code run, and gives the text that came back. A refusal may also reject. */
export type Run = (code: string) => Promise<string>;

export interface Door {
  name: string;
  /** Begins a conversation. */
  connect(connection: Connection): Run | Promise<Run>;
  /** Whether a model stands behind it. Its client then offers the tool `lookup`, and answers it with `lookUp`. */
  hasModel: boolean;
  /** Whether the gateway stores the conversation, since the client does not send all of it back. */
  storesReplies?: boolean;
  /** Another client of a door that is already here. Only `.ci/full` has time for it. */
  isVariant?: boolean;
}

const lookUp = ({ n }) => `found ${n}`;

function messages({ url, key, model, fetch }: Connection): Run {
  const client = new Anthropic({ baseURL: url, apiKey: key, authToken: null, maxRetries: 0, fetch });
  const chat = new Chat(client, { model, tools: [CODE_TOOL, clientTool("lookup")] });
  return async (code) => {
    await chat.say(code);
    while (callsIn(chat.last).length > 0) await chat.answer(({ input }) => lookUp(input));
    return chat.last.content.at(-1).text;
  };
}

function mcp(revision: string): Door["connect"] {
  return async ({ url, key, fetch }) => {
    const { run } = await mcpClient(url, key, { revision, fetch });
    return async (code) => (await run(code)).text;
  };
}

export const DOORS: Door[] = [
  { name: "Messages", connect: messages, hasModel: true },
  { name: "MCP", connect: mcp(WITH_SESSIONS), hasModel: false },
  { name: "MCP without sessions", connect: mcp(WITHOUT_SESSIONS), hasModel: false, isVariant: true },
];
