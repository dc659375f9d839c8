import { expect, test, vi } from "vitest";
import { z } from "zod";
import { deferred } from "../../orchestrator/core/async.ts";
import { Policy, policySchema } from "../../orchestrator/gate/policy.ts";
import { createPen } from "../../orchestrator/index.ts";
import { testPen } from "../support/backends.ts";
import {
  Chat,
  CODE_TOOL,
  chatWith,
  clientTool,
  directTool,
  refusalOf,
  resultIn,
  typesOf,
} from "../support/messages-client.ts";
import { calls, runs, says } from "../support/messages-server.ts";
import { echo, tool } from "../support/tools.ts";

/** Prints each call's result, or what it raised. */
const attempts = (...each) =>
  `for call in (${each.join(", ")},):\n  try: print(await call)\n  except Exception as e: print(type(e).__name__, e)`;

function spies(...names) {
  const ran = [];
  return { ran, tools: names.map((name) => tool(name, (input) => (ran.push(name) && input.text) || "ran")) };
}

test("the first matching rule decides, and a name is matched whole", () => {
  const rules = [
    { tenant: "a.b", tool: ["x", "db_*"], action: "ask" },
    { tenant: "ops*", action: "allow" },
    { tool: "*_drop", action: "deny" },
  ];
  const policy = new Policy(policySchema.parse(rules));
  const cases = [
    ["a.b", "db_drop"],
    ["a-b", "db_drop"],
    ["ops-1", "db_drop"],
    ["a.b", "xx"],
    ["c", "db_dropped"],
  ];
  expect(cases.map(([tenant, name]) => policy.of({ tenant }).ruleFor({ name }).name)).toEqual([
    "policy.0",
    "policy.2",
    "policy.1",
    "default",
    "default",
  ]);
});

test("a rule matches on the method, and a tool counts as a write unless it is known to be read-only", () => {
  const rules = [
    { method: ["delete", "PUT"], action: "deny" },
    { readOnly: false, action: "ask" },
    { readOnly: true, tool: "a", action: "allow", maxCalls: 1 },
  ];
  const policy = new Policy(policySchema.parse(rules));
  const tools = [{ method: "DELETE" }, { method: "POST" }, {}, { readOnly: true }, { readOnly: true, name: "b" }];
  const decided = tools.map((traits) => policy.of({ tenant: "default" }).ruleFor({ name: "a", ...traits }).name);
  expect(decided).toEqual(["policy.0", "policy.1", "policy.1", "policy.2", "default"]);
});

test.for([
  [{ policy: [{ method: "REMOVE", action: "deny" }] }, /policy\.0\.method/],
  [{ policy: [{ tool: "a, b", action: "deny" }] }, /policy\.0\.tool/],
  [{ policy: [{ tools: "a", action: "allow" }] }, /policy\.0.*tools/],
  [{ policy: [{ tool: "a" }] }, /policy\.0\.action/],
  [{ tools: [tool("get-user", () => "")], policy: [{ tool: "get_user", action: "deny" }] }, /alias.*"get-user"/],
  [{ policy: [{ tool: "bash_code_execution", action: "deny" }] }, /serverTools/],
  [{ hooks: { beforecall() {} } }, /hooks.*beforecall/],
])("a slip that would guard nothing is refused: %j", async ([options, message]) => {
  await expect(createPen(options)).rejects.toThrow(message);
});

test("a denial and a spent budget raise in the code, and the budget is each run's own", async () => {
  const { ran, tools } = spies("drop", "mail", "post");
  const policy = [
    { tool: "drop", action: "deny", reason: "read only" },
    { tool: ["mail", "post"], action: "allow", maxCalls: 2 },
  ];
  const container = await (await testPen({ tools, policy })).open();
  expect((await container.run(attempts("drop()", "mail()", "post()", "mail()"))).stdout.split("\n")).toEqual([
    "PermissionError Calling drop is denied by policy: read only",
    "ran",
    "ran",
    "PermissionError Calling mail is denied by policy: a run may make 2 such calls (policy.1.maxCalls).",
    "",
  ]);
  await container.run("await asyncio.gather(*[post() for _ in range(9)], return_exceptions=True)");
  expect(ran).toEqual(["mail", "post", "post", "post"]);
});

test("a denied client tool is not described, and reaches the client neither from code nor directly", async () => {
  const tools = [CODE_TOOL, clientTool("wire", { allowed_callers: ["direct", CODE_TOOL.type] })];
  const steps = [[calls("wire", {}), runs(`help(wire)\n${attempts("wire()")}`)], [says("No.")]];
  const { chat, model } = await chatWith(steps, { policy: [{ tool: "wire", action: "deny" }] }, { tools });
  const reply = await chat.say();
  expect(typesOf(reply)).not.toContain("tool_use");
  expect(reply.content[3].content.stdout).toBe("\nPermissionError Calling wire is denied by policy.\n");
  expect(JSON.stringify(model.requests[0].tools)).not.toContain("wire");
});

test("beforeCall sees a copy of the input, can only be stricter, and denies when it fails", async () => {
  const { ran, tools } = spies("act", "drop");
  const beforeCall = vi.fn(({ input }) => {
    const { say } = input;
    input.text = "changed";
    return say === "throw" ? Promise.reject(new Error("hook broke")) : say;
  });
  const pen = await testPen({ tools, policy: [{ tool: "drop", action: "deny" }], hooks: { beforeCall } });
  const code = attempts(
    "act(text='own')",
    "act(say={'deny': 'too much'})",
    "act(say='throw')",
    "act(say=False)",
    "act(say='ask')",
    "drop(say='allow')",
  );
  const lines = (await pen.run(code)).stdout.trim().split("\n");
  expect(lines.slice(0, 2)).toEqual(["own", "PermissionError Calling act is denied by policy: too much"]);
  expect(lines[4]).toBe("PermissionError Calling act needs approval, and nobody could be asked.");
  expect(ran).toEqual(["act"]);
  expect(beforeCall.mock.calls[0][0]).toMatchObject({ tenant: "default", tool: "act", runId: expect.any(String) });
});

test("afterCall redacts the results of host and client tools, and withholds one when it fails", async () => {
  const afterCall = async ({ result }) =>
    result.includes("boom") ? Promise.reject(new Error("x")) : result.replace(/\d{4}/, "####");
  const steps = [[runs(attempts("echo(card='4242')", "echo(boom='4242')", "lookup()"))], [says("Done.")]];
  const { chat } = await chatWith(steps, { tools: [echo], hooks: { afterCall } });
  await chat.say();
  expect(resultIn(await chat.answer(() => "pin 1234")).stdout).toBe(
    '{"card":"####"}\nRuntimeError echo was called, but a hook that checks its result failed.\npin ####\n',
  );
});

test("beforeOutput redacts all that reaches the model, from Python, bash and the editor", async () => {
  const beforeOutput = ({ text }) => (text.includes("boom") ? 7 : text.replaceAll("SECRET", "***"));
  const edit = (input) => calls("text_editor_code_execution", { path: "f", ...input });
  const reply = [
    runs("s = 'SEC' + 'RET'\nprint(s, 'x', file=open('f', 'w'), flush=True)\nprint(s)\nraise ValueError(s)"),
    calls("bash_code_execution", { command: "cat f" }),
    edit({ command: "view" }),
    edit({ command: "str_replace", old_str: "x", new_str: "y" }),
    runs("print(s, 'bo' + 'om')"),
  ];
  const { chat, model } = await chatWith([reply, [says("Done.")]], { hooks: { beforeOutput } });
  await chat.say();
  const told = model.requests[1].messages.at(-1).content.map(({ content }) => content);
  expect(told.map((text) => text.includes("***"))).toEqual([true, true, true, true, false]);
  expect([told.join().includes("SECRET"), told[4]]).toEqual([false, expect.stringContaining("withheld")]);
});

test("with beforeOutput, live output waits for the redaction", async () => {
  const pen = await testPen({ hooks: { beforeOutput: ({ text }) => text.toUpperCase() } });
  const chunks = [];
  await pen.run("import time; print('a'); time.sleep(0.1); print('b')", { onOutput: ({ text }) => chunks.push(text) });
  expect(chunks).toEqual(["A\nB\n"]);
});

test("a call waits for approval on its own clock, while the other calls go on", async () => {
  const { ran, tools } = spies("pay", "read");
  const person = deferred();
  const limits = { toolWaitMs: 300, concurrentHandlers: 1 };
  const pen = await testPen({
    tools,
    limits,
    policy: [{ tool: "pay", action: "ask" }],
    hooks: { approve: () => person.promise },
  });
  const result = pen.run(
    "async def reads():\n  await read(); await asyncio.sleep(0.6); await read()\nprint((await asyncio.gather(pay(), reads()))[0])",
  );
  await expect.poll(() => ran).toEqual(["read", "read"]);
  person.resolve(true);
  expect(await result).toMatchObject({ outcome: "finished", stdout: "ran\n" });
});

test("only true approves, no answer means no, and a call that is cancelled withdraws its question", async () => {
  const { ran, tools } = spies("pay");
  const signals = [];
  const approve = ({ input }, { signal }) =>
    signals.push(signal) && ("say" in input ? input.say : new Promise(() => {}));
  const pen = await testPen({
    tools,
    limits: { approvalWaitMs: 400 },
    policy: [{ action: "ask" }],
    hooks: { approve },
  });
  const { stdout } = await pen.run(
    attempts("pay(say=False)", "pay(say='yes')", "pay()", "asyncio.wait_for(pay(), 0.05)"),
  );
  expect(stdout.split("\n").slice(1, 3)).toEqual([
    "PermissionError Approval to call pay was refused.",
    "PermissionError Nobody approved calling pay in 0.4 s (limits.approvalWaitMs).",
  ]);
  expect([ran, signals.map(({ aborted }) => aborted)]).toEqual([[], [false, false, true, true]]);
});

test.for([false, true])(
  "a long wait ends in pause_turn, and sending it back rejoins the run (stream %s)",
  async (stream) => {
    const { ran, tools } = spies("pay");
    const people = [deferred(), deferred()];
    const answers = people.map(({ promise }) => promise);
    const options = {
      tools,
      limits: { approvalPauseMs: 50 },
      policy: [{ action: "ask" }],
      hooks: { approve: () => answers.shift() },
    };
    const { chat, model } = await chatWith([[runs("print(await lookup(), await pay())")], [says("Done.")]], options, {
      stream,
    });
    const sendBack = async () => [typesOf(await chat.send(chat.request())), chat.last.stop_reason];
    const sendBackUntilMore = async () => {
      while ((await sendBack())[0].length === 0);
      return typesOf(chat.last);
    };

    expect([typesOf(await chat.say()), chat.last.stop_reason]).toEqual([["server_tool_use"], "pause_turn"]);
    expect(await sendBack()).toEqual([[], "pause_turn"]);
    people[0].resolve(true);
    expect(await sendBackUntilMore()).toEqual(["tool_use"]);
    expect(await chat.answer(() => "found")).toMatchObject({ content: [], stop_reason: "pause_turn" });
    people[1].resolve(true);
    expect(await sendBackUntilMore()).toEqual(["code_execution_tool_result", "text"]);
    expect([resultIn(chat.last).stdout, ran, model.requests[1].messages.length]).toEqual(["found ran\n", ["pay"], 3]);
  },
);

test("an open approval stops the idle clock of a paused run", async () => {
  const person = deferred();
  const options = {
    tools: [echo],
    limits: { idleMs: 400, toolWaitMs: 50 },
    policy: [{ tool: "echo", action: "ask" }],
    hooks: { approve: () => person.promise },
  };
  const code = "print((await asyncio.gather(lookup(), echo(), return_exceptions=True))[1])";
  const { chat } = await chatWith([[runs(code)], [says("Done.")]], options);
  await chat.say();
  await new Promise((resolve) => setTimeout(resolve, 900));
  person.resolve(true);
  expect(resultIn(await chat.answer())).toMatchObject({ stdout: "{}\n", return_code: 0 });
});

test("code cannot call a tool that is only direct, even by renaming a stub", async () => {
  const tools = [CODE_TOOL, clientTool("lookup"), clientTool("wire", { allowed_callers: ["direct"] })];
  const rename = `lookup.__closure__[lookup.__code__.co_freevars.index('name_json')].cell_contents = b'"wire"'`;
  const { chat } = await chatWith(
    [[runs(`print('wire' in globals())\n${rename}\n${attempts("lookup()")}`)], [says("No.")]],
    {},
    { tools },
  );
  expect(resultIn(await chat.say()).stdout).toBe(
    'False\nPermissionError No tool named "wire" can be called from code.\n',
  );
});

test("hooks and approvers see the input that the handler gets, not the one that the code sent", async () => {
  const input = z.object({ table: z.string().trim().toLowerCase(), cascade: z.boolean().default(true) });
  const seen = [];
  const hooks = { beforeCall: (call) => void seen.push(call.input), approve: (call) => seen.push(call.input) > 0 };
  const pen = await testPen({ tools: [{ ...echo, input }], policy: [{ action: "ask" }], hooks });
  const handled = JSON.parse((await pen.run("print(await echo(table=' Users', dry_run=True))")).stdout);
  expect([...seen, handled]).toEqual(Array(3).fill({ table: "users", cascade: true }));
});

test("a rule that names an MCP tool without its server is warned of", async () => {
  const pen = await testPen({ tools: [tool("fs_write", () => "")], policy: [{ tool: "write", action: "deny" }] });
  expect(pen.sandbox.warnings).toContainEqual(expect.stringContaining('write "fs_write"'));
});

test("a direct call is no way round a rule or a hook", async () => {
  const options = {
    policy: [
      { tool: "wire", action: "deny" },
      { tool: "pay", action: "ask" },
    ],
    hooks: { beforeCall() {} },
  };
  const tools = [
    CODE_TOOL,
    directTool("wire"),
    directTool("free"),
    clientTool("both", { allowed_callers: ["direct", CODE_TOOL.type] }),
  ];
  const { chat, client } = await chatWith([[calls("wire", {}), calls("both", {}), calls("free", {})]], options, {
    tools,
  });
  expect((await chat.say()).content.map(({ name }) => name)).toEqual(["code_execution", "code_execution", "free"]);
  const refusal = await refusalOf(new Chat(client, { tools: [CODE_TOOL, directTool("pay")] }).say());
  expect(refusal).toMatchObject({ status: 400, message: expect.stringContaining("policy.1 restricts pay") });
});

test("half a secret does not slip past beforeOutput where the output is cut", async () => {
  const pen = await testPen({
    limits: { outputChars: 66 },
    hooks: { beforeOutput: ({ text }) => text.replace(/\d{16}/g, "#") },
  });
  const { stdout } = await pen.run("for line in ['first', *['4' * 16] * 9, 'last']: print(line)");
  expect(stdout).toMatch(/^first\n#\n\[\d+ characters cut.*\]\n#\nlast\n$/);
});

test("a new request to a container interrupts a run that was left waiting for approval", async () => {
  const asked = deferred();
  const approve = (_call, { signal }) => new Promise(() => asked.resolve(signal));
  const options = { tools: [echo], limits: { approvalPauseMs: 50 }, policy: [{ action: "ask" }], hooks: { approve } };
  const { chat, client } = await chatWith([[runs("await echo()")], [runs("print('new')")], [says("Done.")]], options);
  const { container } = await chat.say();
  expect(resultIn(await new Chat(client, { container: container.id }).say()).stdout).toBe("new\n");
  expect((await asked.promise).aborted).toBe(true);
});
