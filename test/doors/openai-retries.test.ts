// OpenAI's doors have work of their own around a turn, and their clients send a pause back in another form.
import OpenAI from "openai";
import { afterAll, expect, onTestFinished, test, vi } from "vitest";
import { Conversations } from "../../orchestrator/store/conversations.ts";
import { DatabaseDownError } from "../../orchestrator/store/database.ts";
import { Files } from "../../orchestrator/store/files.ts";
import { tool } from "../support/tools.ts";
import { configured } from "../upstreams/servers.ts";
import { sharedGateway } from "./gateways.ts";
import { echoModel } from "./model.ts";

const model = await echoModel();
afterAll(model.close);

const pay = vi.fn(() => "paid");
const gateway = sharedGateway(async () => ({
  code: true,
  upstream: await configured(model.config),
  tools: [tool("pay", pay)],
}));

const LOOKUP = { name: "lookup", parameters: { type: "object" } };
const ASK = {
  chat: (client: OpenAI, content: string) =>
    client.chat.completions.create({
      model: "anthropic",
      messages: [{ role: "user", content }],
      tools: [{ type: "function", function: LOOKUP }],
    }),
  responses: (client: OpenAI, input: string) =>
    client.responses.create({ model: "anthropic", input, tools: [{ type: "function", ...LOOKUP }] }),
};

const clientWith = async (options = {}) =>
  new OpenAI({ baseURL: `${(await gateway()).url}/v1`, apiKey: "any", ...options });

test.for([
  ["chat", "add", Conversations],
  ["chat", "share", Files],
  ["responses", "withIds", Files],
])("when %s fails in %s after a host tool has run, the SDK does not retry", async ([door, method, { prototype }]) => {
  pay.mockClear();
  const failing = vi.spyOn(prototype, method).mockRejectedValue(new DatabaseDownError(new Error("down")));
  onTestFinished(() => failing.mockRestore());
  const asked = ASK[door](await clientWith(), `await pay()\nopen("outputs/${method}.txt", "w").write("a")`);
  await expect(asked).rejects.toMatchObject({ status: 503, message: expect.stringContaining("may have run") });
  expect(pay).toHaveBeenCalledOnce();
});

test.for(Object.keys(ASK))("%s publishes no call whose escaped input could not be sent back", async (door) => {
  // White space leaves 1 MiB for the pause. These quotes take 0.8 MB as JSON, and 1.6 MB as a string of that JSON.
  const padded = (url, init) => fetch(url, { ...init, body: init.body + " ".repeat(30 << 20) });
  const reply = await ASK[door](await clientWith({ fetch: padded }), `await lookup(s='"' * 400_000)`);
  expect(reply.output_text ?? reply.choices[0].message.content).toContain("lookup was not called");
});
