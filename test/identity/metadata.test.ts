// The first release did not read `metadata.user_id`, so its clients may send anything there.
import { expect, test } from "vitest";
import { defineTool } from "../../orchestrator/index.ts";
import { echoModel } from "../doors/model.ts";
import { testPen } from "../support/backends.ts";
import { Chat, clientOf, refusalOf, resultIn } from "../support/messages-client.ts";
import { SLOW } from "../support/slow.ts";
import { configured } from "../upstreams/servers.ts";

const me = (fields = {}) => defineTool({ name: "me", description: "", run: (_, { user }) => `${user}`, ...fields });

async function pausedAsAnn(options: object, onFinished) {
  const model = await echoModel();
  onFinished(() => model.close());
  const pen = await testPen({ upstream: await configured(model.config), ...options });
  const chat = new Chat(clientOf(pen), { model: "anthropic", metadata: { user_id: "ann" } });
  await chat.say("for n in range(3):\n  await lookup()\nprint(await me())");
  return (user_id: unknown, headers = {}) => chat.send({ ...chat.continuation(), metadata: { user_id } }, { headers });
}

const ODD = ["bob", "u".repeat(513), { id: 1 }];

test("where nothing depends on the user, metadata.user_id may change, be long or be no text", async (context) => {
  const goOn = await pausedAsAnn({ tools: [me()] }, context.onTestFinished);
  expect(await refusalOf(goOn("ann", { "x-callpen-user": "bob" }))).toMatchObject({ status: 400 });
  const replies = [];
  for (const value of ODD) replies.push(await goOn(value));
  expect(resultIn(replies.at(-1)).stdout).toBe("ann\n");
});

test.for([
  ["a rule", { tools: [me()], policy: [{ user: "eve", action: "deny" }] }],
  ["a forwarded header", { tools: [me({ forwardHeaders: ["x-user-token"] })] }],
])("where %s does, each of those is refused", SLOW, async ([, options], context) => {
  const goOn = await pausedAsAnn(options, context.onTestFinished);
  const refusals = [];
  for (const value of ODD) refusals.push(await refusalOf(goOn(value)));
  const causes = ["named another user", "may have 512 characters", "must be a string"];
  expect(refusals).toMatchObject(causes.map((cause) => ({ status: 400, message: expect.stringContaining(cause) })));
});
