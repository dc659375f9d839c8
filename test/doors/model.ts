// A loopback model that speaks both APIs and both styles. It runs what the user says as code, and repeats the output.
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { PLAIN_PROMPT_HEAD, plainOutputIn } from "../../orchestrator/core/style.ts";
import { CHAT, MESSAGES, runs } from "../upstreams/servers.ts";

const textsOf = (content) =>
  Array.isArray(content) ? content.flatMap((block) => textsOf(block.text ?? block.content)) : [content];

function replyTo(request) {
  const { role, content } = request.messages.at(-1);
  const [text] = textsOf(content);
  const isResult = role === "tool" || content[0].type === "tool_result";
  const output = isResult ? text : plainOutputIn(text);
  if (output !== undefined) return { text: output };
  // A notice from the gateway may follow the user's words.
  const [code] = text.split("\n[The ");
  return JSON.stringify(request).includes(PLAIN_PROMPT_HEAD) ? { text: `\`\`\`python\n${code}\n\`\`\`` } : runs(code);
}

export async function echoModel() {
  const requests = [];
  const server = createServer(async (request, response) => {
    const body = await json(request);
    requests.push(body);
    (request.url.includes("/chat/") ? CHAT : MESSAGES).replies(replyTo(body))(response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${server.address().port}`;
  return {
    requests,
    /** For a config file. Each model is named after its kind of upstream. */
    config: {
      upstreams: { anthropic: { type: "anthropic", url }, openai: { type: "openai", url } },
      models: { anthropic: "anthropic", openai: "openai" },
    },
    close: () => void server.close().closeAllConnections(),
  };
}
