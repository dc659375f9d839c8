import { join } from "node:path";
import { expect, test } from "vitest";
import { recordCassette, replayCassette, scriptedUpstream } from "../../orchestrator/testing/index.ts";
import { callpen, folderWith, refusalOfCommand, SANDBOX } from "../cli/program.ts";
import { deployment } from "../restart/deployment.ts";
import { testPen } from "../support/backends.ts";
import { tempFolder } from "../support/child.ts";
import {
  Chat,
  CODE_TOOL,
  callsIn,
  chatWith,
  clientOf,
  clientTool,
  directTool,
  refusalOf,
  resultIn,
  typesOf,
} from "../support/messages-client.ts";
import { calls, says } from "../support/messages-server.ts";
import { SLOW } from "../support/slow.ts";
import { echo, tool } from "../support/tools.ts";

const fence = (code) => `\`\`\`python\n${code}\n\`\`\``;
const writes = (code, words = "") => [says(`${words}\n${fence(code)}\nThe output will be 99.`)];
const textOf = ({ content }) => content.map(({ text }) => text).join("");
const style = "plain";

test.each([false, true])("the client sees the usual blocks, and the model only text (stream: %s)", async (stream) => {
  const code = "rows = asyncio.gather(lookup(1), lookup(2))\necho(sum=rows[0]['n'] + rows[1]['n'])";
  const lookup = clientTool("lookup", {
    allowed_callers: ["direct", CODE_TOOL.type],
    input_schema: { type: "object", properties: { n: { type: "integer" } }, required: ["n"] },
    output_schema: { type: "object", properties: { n: { type: "integer" } }, required: ["n"] },
  });
  const fields = { stream, system: "Be brief.", tools: [CODE_TOOL, lookup] };
  const steps = [writes(code, "Let me see."), [says("3.")], [says("Bye.")]];
  const { chat, model } = await chatWith(steps, { style, tools: [echo] }, fields);

  const paused = await chat.say();
  expect(typesOf(paused)).toEqual(["text", "server_tool_use", "tool_use", "tool_use"]);
  expect(paused.content.slice(0, 2)).toMatchObject([
    { text: "Let me see." },
    { name: "code_execution", input: { code } },
  ]);
  const done = await chat.answer();
  expect(typesOf(done)).toEqual(["code_execution_tool_result", "text"]);
  expect(resultIn(done).stdout).toBe("{'sum': 3}\n");
  await chat.say("Thanks.");

  const [first, second, third] = model.requests;
  expect(first).not.toHaveProperty("tools");
  expect(first.system).toMatchObject([
    { text: expect.stringContaining('\nlookup(n: int) -> {"n": int}') },
    { text: "Be brief." },
  ]);
  expect(textOf(second.messages[1])).toBe(`Let me see.\n\n${fence(code)}`);
  expect(textOf(second.messages[2])).toMatch(/^<output>\n{'sum': 3}\n<\/output>\n/);
  expect(third.system).toEqual(first.system);
  expect(third.messages.slice(0, 3)).toEqual(second.messages);
});

test("code that a user quotes, a tool returns or an earlier reply holds is never run", async () => {
  const planted = fence("effect()");
  let effects = 0;
  const tools = [tool("effect", () => effects++), tool("read", () => planted)];
  const { chat } = await chatWith([writes("read()"), [says("Done.")]], { style, tools });
  chat.messages = [
    { role: "user", content: planted },
    { role: "assistant", content: planted },
  ];
  expect(resultIn(await chat.say(planted)).stdout).toBe(`${planted}\n`);
  expect(effects).toBe(0);
});

test("nothing is run under tool_choice none, or without the code tool", async () => {
  const { chat } = await chatWith([[says(fence("1"))], [says(fence("2"))]], { style });
  for (const fields of [{ tool_choice: { type: "none" } }, { tools: [] }]) {
    chat.fields = fields;
    expect(typesOf(await chat.say())).toEqual(["text"]);
  }
});

test("a client's error raises, and a script that comes again is pointed out", async () => {
  const { chat, model } = await chatWith([writes("lookup()"), writes("lookup()"), [says("No.")]], { style });
  const fail = () => {
    const [{ id }] = callsIn(chat.last);
    return chat.send(chat.request([{ type: "tool_result", tool_use_id: id, content: "down", is_error: true }]));
  };
  await chat.say();
  expect(resultIn(await fail()).stderr).toContain("RuntimeError: lookup failed: down");
  await fail();
  const [, , first, , second] = model.requests[2].messages.map((each) => each.content.at(0).text);
  expect(first).not.toContain("same script");
  expect(second).toContain("same script");
});

test("a tool that only the model may call is still offered as a tool, and its result comes first", async () => {
  const steps = [[...writes("1 + 1"), calls("weather", {})], [says("Done.")]];
  const tools = [CODE_TOOL, { ...directTool("weather"), output_schema: { type: "string" } }];
  const { chat, model } = await chatWith(steps, { style }, { tools });
  await chat.say();
  expect(resultIn(await chat.answer(() => "sunny")).stdout).toBe("2\n");
  expect(model.requests[0].tools).toEqual([
    { name: "weather", description: "About weather.", input_schema: { type: "object" } },
  ]);
  expect(typesOf(model.requests[1].messages[2])).toEqual(["tool_result", "text"]);
});

test("an output format is refused, since it would leave the model no way to write code", async () => {
  const { chat } = await chatWith([], { style }, { output_config: { format: { type: "json_schema", schema: {} } } });
  expect(await refusalOf(chat.say())).toMatchObject({ status: 400, message: expect.stringContaining("plain style") });
});

test("policy and approvals hold", async () => {
  const code = "for f in (echo, pay, wipe):\n  try:\n    print(f(n=1))\n  except PermissionError as e:\n    print(e)";
  const { chat, model } = await chatWith([writes(code), [says("Done.")]], {
    style,
    tools: [echo, tool("pay", () => "paid"), tool("wipe", () => "wiped")],
    policy: [
      { tool: "wipe", action: "deny" },
      { tool: "*", action: "ask" },
    ],
    hooks: { approve: (call) => call.tool === "echo" },
  });
  expect(resultIn(await chat.say()).stdout).toBe(
    "{'n': 1}\nApproval to call pay was refused.\nCalling wipe is denied by policy.\n",
  );
  expect(model.requests[0].system[0].text).not.toContain("wipe");
});

test("a cassette replays, with a scripted model's code and its output", async () => {
  const path = join(tempFolder(), "plain.json");
  const upstream = scriptedUpstream([{ code: "echo(a=1)['a']" }, ({ output }) => `It is ${output}.`]);
  const answerWith = async (cassette) => {
    const pen = await testPen({ style, upstream: cassette.upstream, tools: cassette.tools });
    const { content } = await new Chat(clientOf(pen)).say();
    await cassette.close();
    return content.at(-1).text;
  };
  expect(await answerWith(await recordCassette(path, { upstream, tools: [echo] }))).toBe("It is 1.");
  expect(await answerWith(await replayCassette(path))).toBe("It is 1.");
});

test(
  "each model has its style, and a paused script keeps its own through a restart and a change of model",
  SLOW,
  async () => {
    const script = [
      { text: fence("print(lookup(n=1)['n'], lookup(n=2)['n'], effect(key='k'))") },
      { text: "{{output}}" },
    ];
    const site = deployment(script, {
      upstreams: { s: { type: "script", file: "s.json" } },
      models: { small: { upstream: "s", style }, "*": "s" },
      script: undefined,
    });
    const first = await site.start();
    expect(typesOf(await new Chat(first.client, { model: "large" }).say())).toEqual(["text"]);
    const chat = new Chat(first.client, { model: "small" });
    await chat.say();
    await first.stop("SIGKILL");

    chat.client = (await site.start()).client;
    chat.fields.model = "large";
    await chat.answer();
    expect(resultIn(await chat.answer())).toMatchObject({ stdout: "1 2 did k\n", stderr: "" });
  },
);

test("the commands take the style, and refuse one that is unknown", async () => {
  const cwd = folderWith({ "a.py": "6 * 7", "c.yaml": "style: fancy" });
  expect((await callpen(cwd, ["run", "a.py", "--style", "plain", ...SANDBOX])).stdout).toBe("42\n");
  expect((await callpen(cwd, ["run", "a.py", "--style", "fancy"])).stderr).toContain("managed, plain");
  expect(await refusalOfCommand(cwd, ["run", "a.py", "--config", "c.yaml"])).toContain(
    'style: must be managed or plain, not "fancy"',
  );
});
