// Each door as an application uses it, through its vendor's own client. To add a door to the suite, add it here.
import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";
import { mcpClient, WITH_SESSIONS, WITHOUT_SESSIONS } from "../support/mcp-client.ts";
import { Chat, CODE_TOOL, callsIn, clientTool, directTool } from "../support/messages-client.ts";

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
  return conversationOf(new Chat(client, { model, tools: [CODE_TOOL, clientTool("lookup")] }));
}

function conversationOf(chat: Chat, afterEachReply = () => {}): Run {
  return async (code) => {
    for (await chat.say(code); ; await chat.answer(({ input }) => lookUp(input))) {
      afterEachReply();
      if (callsIn(chat.last).length === 0) return chat.last.content.at(-1).text;
    }
  };
}

/** It asks for no code, and sends back only text and calls, with no container id. */
function unaskedMessages({ url, key, model, fetch }: Connection): Run {
  const client = new Anthropic({ baseURL: url, apiKey: key, authToken: null, maxRetries: 0, fetch });
  const chat = new Chat(client, { model, tools: [directTool("lookup")], container: undefined, stream: true });
  return conversationOf(chat, () => {
    const known = chat.last.content.filter(({ type }) => type === "text" || type === "tool_use");
    chat.messages.at(-1).content = known.map((block) => ({ ...block, caller: undefined }));
  });
}

function chatCompletions({ url, key, model, fetch }: Connection): Run {
  const client = new OpenAI({ baseURL: `${url}/v1`, apiKey: key, maxRetries: 0, fetch });
  const tools = [{ type: "function", function: { name: "lookup", parameters: { type: "object" } } }];
  const messages = [];
  return async (code) => {
    messages.push({ role: "user", content: code });
    for (;;) {
      const { content, tool_calls } = (await client.chat.completions.create({ model, messages, tools })).choices[0]
        .message;
      messages.push({ role: "assistant", content, tool_calls });
      if (!tool_calls?.length) return content;
      for (const { id, function: call } of tool_calls) {
        messages.push({ role: "tool", tool_call_id: id, content: lookUp(JSON.parse(call.arguments)) });
      }
    }
  };
}

/** Stored, it asks for programs and names the last response. If not, it asks for no code and sends every item again. */
function responses({ store, stream }): Door["connect"] {
  const lookup = { type: "function", name: "lookup", parameters: { type: "object" } };
  const programs = [{ type: "programmatic_tool_calling" }, { ...lookup, allowed_callers: ["programmatic"] }];
  return ({ url, key, model, fetch }) => {
    const client = new OpenAI({ baseURL: `${url}/v1`, apiKey: key, maxRetries: 0, fetch });
    const items = [];
    let previous_response_id: string | undefined;
    async function send(input: object[]) {
      items.push(...input);
      const request = store
        ? { model, tools: programs, input, previous_response_id }
        : { model, tools: [lookup], input: items, store };
      const response = await (stream
        ? client.responses.stream(request).finalResponse()
        : client.responses.create(request));
      items.push(...response.output);
      previous_response_id = response.id;
      return response;
    }
    return async (code) => {
      for (let input: object[] = [{ role: "user", content: code }]; ; ) {
        const { output, output_text } = await send(input);
        input = output
          .filter(({ type }) => type === "function_call")
          .map(({ call_id, arguments: text }) => ({
            type: "function_call_output",
            call_id,
            output: lookUp(JSON.parse(text)),
          }));
        if (input.length === 0) return output_text;
      }
    };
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
  {
    name: "Messages that ask for no code",
    connect: unaskedMessages,
    hasModel: true,
    storesReplies: true,
    isVariant: true,
  },
  { name: "Chat completions", connect: chatCompletions, hasModel: true, storesReplies: true },
  { name: "Responses", connect: responses({ store: true, stream: false }), hasModel: true, storesReplies: true },
  {
    name: "Responses, streamed and not stored",
    connect: responses({ store: false, stream: true }),
    hasModel: true,
    storesReplies: true,
    isVariant: true,
  },
  { name: "MCP", connect: mcp(WITH_SESSIONS), hasModel: false },
  { name: "MCP without sessions", connect: mcp(WITHOUT_SESSIONS), hasModel: false, isVariant: true },
];
