// A large request is read and written in steps, and must come out as a small one does.
import { expect, test } from "vitest";
import { silentLogger } from "../../orchestrator/core/logger.ts";
import { readJson } from "../../orchestrator/gateway/body.ts";
import { parseRequest } from "../../orchestrator/turn/request.ts";
import { Upstream } from "../../orchestrator/upstreams/upstream.ts";
import { foldEvents } from "../../protocol/events.ts";
import { chatWith, resultIn } from "../support/messages-client.ts";
import { runs, says } from "../support/messages-server.ts";
import { echo } from "../support/tools.ts";
import { CHAT, loopback, MESSAGES } from "../upstreams/servers.ts";

const read = async (body) => (await readJson(new Request("http://pen/", { method: "POST", body }))).json;
const request = (content) => ({ model: "m", max_tokens: 9, messages: [{ role: "user", content }] });

test("a large body keeps a large integer in its history, and may begin with a byte-order mark", async () => {
  const messages = `[{"text":"${"é".repeat(200_000)}"},{"id":12345678901234567891}]`;
  expect(JSON.stringify(await read(`\uFEFF{"messages":${messages}}`))).toBe(`{"messages":${messages}}`);
});

test("a fault in a large body is named with its place", async () => {
  await expect(read(`[${"1,".repeat(200_000)}oops]`)).rejects.toThrow(/not JSON: .*'o'.* between bytes \d+ and 400005/);
});

test("a fault in a request is named with its path, and too many parts are refused", async () => {
  const result = { type: "tool_result", tool_use_id: "a", content: [says("a"), 1] };
  await expect(parseRequest(request([result]))).rejects.toThrow("messages.0.content.0.content.1: ");
  await expect(parseRequest(request(Array(500_000).fill(says("a"))))).rejects.toThrow("may have 500000 messages");
});

test.for([
  ["Messages", MESSAGES],
  ["chat", CHAT],
])("a large request reaches a %s server whole, as JSON", async ([, api]) => {
  const { url, requests } = await loopback([api.replies({ text: "Hi." })]);
  const text = "é\n".repeat(3e6);
  const call = { headers: {}, signal: new AbortController().signal, mayRetry: false, logger: silentLogger };
  const reply = await foldEvents(Upstream.modelOf(api.upstreamAt(url)).stream(request(text), call));
  const [{ headers, body }] = requests;
  expect([reply.content[0].text, headers["content-type"], body.stream]).toEqual(["Hi.", "application/json", true]);
  expect(body.messages[0].content === text).toBe(true);
});

test("large and small calls keep their order, through a handler, a pause and its retry", async () => {
  const code = `rows = [{"n": n, "é": "😀"} for n in range(20_000)]
large, small = await asyncio.gather(echo(rows=rows), echo(n=1))
print(json.loads(large) == {"rows": rows}, small, await lookup(), len(await lookup(rows=rows)))`;
  const { chat, client } = await chatWith([[runs(code)], [says("Done.")]], { tools: [echo] }, { stream: true });
  await chat.say();
  const continuation = chat.continuation(() => "a");
  const pause = await chat.send(continuation);
  expect(pause.content[0].input.rows.at(-1)).toEqual({ n: 19_999, é: "😀" });
  const again = await client.messages.create({ ...continuation, stream: false });
  expect(JSON.stringify(again.content) === JSON.stringify(pause.content)).toBe(true);
  expect(resultIn(await chat.answer(() => "😀".repeat(300_000))).stdout).toBe('True {"n":1} a 300000\n');
});
