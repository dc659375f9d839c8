// An application's side of the Responses API, through the unmodified SDK, and a model that does as the user says.
import { join } from "node:path";
import Libsql from "libsql";
import OpenAI from "openai";
import { sharedGateway } from "../doors/gateways.ts";

export const PROGRAMS = { type: "programmatic_tool_calling" };
export const interpreter = (container = { type: "auto" }) => ({ type: "code_interpreter", container });
export const functionTool = (name, fields = {}) => ({
  type: "function",
  name,
  parameters: { type: "object" },
  ...fields,
});
export const LOOKUP = functionTool("lookup", { allowed_callers: ["programmatic"], strict: true });

export const typesOf = ({ output }) => output.map(({ type }) => type);
export const outputsFor = ({ output }) =>
  output
    .filter(({ type }) => type === "function_call")
    .map(({ call_id, arguments: text }) => ({ type: "function_call_output", call_id, output: `got ${text}` }));

/** The user's words are the code to run, or the whole reply as JSON. A result is repeated. */
function obey({ output, request }) {
  const [first] = request.messages.at(-1).content;
  if (first.type === "tool_result") return output;
  return first.text.startsWith("{") ? JSON.parse(first.text) : { code: first.text };
}

/** All that the doors have stored, as one text. */
function entriesIn(dataDir: string): string {
  const database = new Libsql(join(dataDir, "callpen.db"));
  const rows = database.prepare("select content from entries").all();
  database.close();
  return JSON.stringify(rows);
}

/** Each call of the result gives a client of a new tenant. */
export function gatewayWith(options = {}) {
  const asked = [];
  const step = (turn) => asked.push(turn.request) && obey(turn);
  const gateway = sharedGateway(() => ({ script: Array(12).fill(step), ...options }));
  let tenants = 0;
  return async () => {
    const { url, keyFor, dataDir } = await gateway();
    const { secret, client: anthropic } = await keyFor(`tenant${tenants++}`);
    const client = new OpenAI({ baseURL: `${url}/v1`, apiKey: secret, maxRetries: 0 });
    const create = (fields) => client.responses.create({ model: "m", ...fields });
    const next = (previous, input) => create({ tools: previous.tools, previous_response_id: previous.id, input });
    return { url, secret, client, anthropic, create, next, asked, entries: () => entriesIn(dataDir) };
  };
}
