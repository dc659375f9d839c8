// OpenAI's TypeScript SDK. Flags: --stream, and one of --no-store or --chat. For --chat, serve with --code.
import { randomUUID } from "node:crypto";
import OpenAI from "openai";
import { baseURL, queryDatabase, questions, request, streaming } from "./shared.mjs";

const client = new OpenAI({ baseURL: `${baseURL}/v1`, apiKey: "unused" });
const { model } = request;
const { name, description, input_schema: parameters } = request.tools[1];

async function withResponses(store) {
  const tools = [
    { type: "programmatic_tool_calling" },
    { type: "function", name, description, parameters, allowed_callers: ["programmatic"] },
  ];
  const history = [];
  let response;
  async function send(items) {
    history.push(...(response?.output ?? []), ...items);
    const past = store ? { input: items, previous_response_id: response?.id } : { input: history };
    const params = { model, tools, store, ...past };
    response = await (streaming ? client.responses.stream(params).finalResponse() : client.responses.create(params));
    return response.output.filter(({ type }) => type === "function_call");
  }

  for (const content of questions) {
    let calls = await send([{ role: "user", content }]);
    while (calls.length > 0) {
      const outputOf = (call) => queryDatabase(JSON.parse(call.arguments));
      calls = await send(
        calls.map((call) => ({ type: "function_call_output", call_id: call.call_id, output: outputOf(call) })),
      );
    }
    console.log(response.output_text.trim());
  }
}

async function withChat() {
  const tool = { name, description, parameters, parse: JSON.parse, function: queryDatabase };
  // `user` keeps this chat apart from others that have the same words.
  const params = { model, tools: [{ type: "function", function: tool }], stream: streaming, user: randomUUID() };
  let messages = [];
  for (const content of questions) {
    const runner = client.chat.completions.runTools({ ...params, messages: [...messages, { role: "user", content }] });
    console.log((await runner.finalContent()).trim());
    messages = runner.messages;
  }
}

await (process.argv.includes("--chat") ? withChat() : withResponses(!process.argv.includes("--no-store")));
