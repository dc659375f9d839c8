import { toFile } from "@anthropic-ai/sdk";
import { expect, test } from "vitest";
import { recordLogs } from "../support/logs.ts";
import { Chat, CODE_TOOL, chatWith, refusalOf, resultIn } from "../support/messages-client.ts";
import { calls, runs, says } from "../support/messages-server.ts";
import { tool } from "../support/tools.ts";

const bash = (command) => calls("bash_code_execution", { command });
const edit = (input) => calls("text_editor_code_execution", input);
const resultsIn = (message) =>
  message.content.filter(({ type }) => type.endsWith("_tool_result")).map(({ content }) => content);
const toldLast = (model) =>
  model.requests
    .at(-1)
    .messages.at(-1)
    .content.map(({ content, text }) => content ?? text);
const upload = async (client, name, content, type?) =>
  (await client.files.upload({ file: await toFile(Buffer.from(content), name, { type }) })).id;
const attach = (file_id) => ({ type: "container_upload", file_id });

test.for([
  ["code_execution_20250522", {}, ["code_execution"]],
  ["code_execution_20250825", {}, ["code_execution", "bash_code_execution", "text_editor_code_execution"]],
  ["code_execution_20260521", { bash: false }, ["code_execution", "text_editor_code_execution"]],
  ["code_execution_20260120", { bash: false, editor: false }, ["code_execution"]],
])("%s with %j offers %j", async ([type, serverTools, names]) => {
  const { chat, model } = await chatWith(
    [[says("Hi.")]],
    { serverTools },
    { tools: [{ type, name: "code_execution" }] },
  );
  await chat.say();
  expect(model.requests[0].tools.map(({ name }) => name)).toEqual(names);
});

test("a switched-off tool does not run even if the model calls it", async () => {
  const { chat } = await chatWith([[bash("echo ran")], [says("Oh.")]], { serverTools: { bash: false } });
  expect(resultsIn(await chat.say())).toEqual([
    { type: "code_execution_tool_result_error", error_code: "invalid_tool_input" },
  ]);
});

test("the model is told of exactly the libraries that it can import", async () => {
  const probe =
    "from importlib.util import find_spec\nprint(json.dumps({n: bool(find_spec(n)) for n in ('pandas', 'sympy', 'pptx', 'pytz')}))";
  const { chat, model } = await chatWith([[runs(probe)], [says("Hi.")]]);
  const importable = JSON.parse(resultIn(await chat.say()).stdout);
  const { description } = model.requests[0].tools[0];
  expect(Object.fromEntries(Object.keys(importable).map((name) => [name, description.includes(name)]))).toEqual(
    importable,
  );
  expect(description).toMatch(/^Runs Python 3\.\d+ /);
});

test.for([false, true])(
  "the editor's results have the managed shapes, and the model reads them (stream %s)",
  async (stream) => {
    const path = "/tmp/notes.txt";
    const reply = [
      edit({ command: "create", path, file_text: "a\nb\nc\n" }),
      edit({ command: "str_replace", path, old_str: "b", new_str: "B" }),
      edit({ command: "view", path, view_range: [2, -1] }),
      edit({ command: "view", path: "absent" }),
      edit({ command: "create", path }),
    ];
    const { chat, model } = await chatWith([reply, [says("Done.")]], {}, { stream });
    const type = (kind) => `text_editor_code_execution_${kind}`;
    expect(resultsIn(await chat.say())).toEqual([
      { type: type("create_result"), is_file_update: false },
      {
        type: type("str_replace_result"),
        lines: [" a", "-b", "+B", " c"],
        old_start: 1,
        old_lines: 3,
        new_start: 1,
        new_lines: 3,
      },
      { type: type("view_result"), file_type: "text", content: "B\nc\n", num_lines: 2, start_line: 2, total_lines: 3 },
      { type: type("tool_result_error"), error_code: "file_not_found", error_message: "There is no file absent." },
      {
        type: type("tool_result_error"),
        error_code: "invalid_tool_input",
        error_message: expect.stringContaining("file_text"),
      },
    ]);
    expect(toldLast(model).slice(1, 3)).toEqual([
      "@@ -1,3 +1,3 @@\n a\n-b\n+B\n c",
      "[lines 2 to 3 of 3; view_range shows others]\nB\nc\n",
    ]);
  },
);

test("bash gives its limits and error codes", async () => {
  const long = `echo ${"x".repeat(200_000)} | wc -c`;
  const reply = [
    bash(long),
    bash("head -c 101 /dev/zero > $OUTPUT_DIR/big"),
    bash("a\0b"),
    bash("head -c 3000000 /dev/zero > fill"),
  ];
  const fails = edit({ command: "create", path: "more", file_text: "x" });
  const { chat } = await chatWith([[...reply, fails, bash("ls -A")], [says("Done.")]], {
    limits: { fileBytes: 100, diskMb: 2 },
  });
  expect(resultsIn(await chat.say())).toMatchObject([
    { type: "bash_code_execution_result", stdout: "200001\n", return_code: 0, content: [] },
    { type: "bash_code_execution_tool_result_error", error_code: "output_file_too_large" },
    { error_code: "invalid_tool_input" },
    { return_code: 1, stderr: expect.stringMatching(/big was not handed over.*limits\.diskMb/s) },
    { error_code: "unavailable", error_message: expect.stringContaining("limits.diskMb") },
    { stdout: "fill\ninputs\nnot-handed-over\noutputs\n" },
  ]);
});

test("an edit that outlasts the compute limit is execution_time_exceeded", async () => {
  const huge = bash("head -c 9000 /dev/zero | tr '\\0' x > huge; truncate -s 1T huge");
  const { chat } = await chatWith([[huge, edit({ command: "view", path: "huge" })], [says("Done.")]], {
    limits: { computeMs: 1500 },
  });
  expect(resultsIn(await chat.say())[1]).toMatchObject({
    error_code: "execution_time_exceeded",
    error_message: expect.stringContaining("limits.computeMs"),
  });
});

test("with no sandbox free, a stream that has begun gets too_many_requests", async () => {
  const steps = [[runs("await lookup()")], [bash("true")], [says("Later.")]];
  const { chat, client } = await chatWith(steps, { limits: { sandboxes: 1, queueLength: 0 } });
  await chat.say();
  expect(resultIn(await new Chat(client, { stream: true }).say()).error_code).toBe("too_many_requests");
});

test("uploads reach the sandbox once, under the names that the model is told, and outputs become files", async () => {
  const join = bash(
    'cd $INPUT_DIR; cat "relatório final.csv" "relatório final-2.csv" > "$OUTPUT_DIR/é.csv"; rm *-2.csv',
  );
  const made = edit({ command: "create", path: "$OUTPUT_DIR/by-editor.md", file_text: "e" });
  const { chat, client, model } = await chatWith([
    [join],
    [says("Joined.")],
    [made, runs("import os; print(os.listdir('inputs'))")],
    [says("Seen.")],
  ]);
  const ids = [
    await upload(client, "relatório final.csv", "\uFEFFa\r\n"),
    await upload(client, "relatório final.csv", [0xe9, 0]),
  ];
  const [output] = resultIn(await chat.say([says("Join."), ...ids.map(attach), attach(ids[0])])).content;

  expect(model.requests[0].messages[0].content.map(({ text }) => /inputs\/(.*)"/.exec(text)?.[1])).toEqual([
    undefined,
    "relatório final.csv",
    "relatório final-2.csv",
    "relatório final.csv",
  ]);
  expect(output.type).toBe("bash_code_execution_output");
  expect(await client.files.retrieveMetadata(output.file_id)).toMatchObject({
    filename: "é.csv",
    mime_type: "text/csv",
    downloadable: true,
  });
  expect(Buffer.from(await (await client.files.download(output.file_id)).arrayBuffer()).toString("hex")).toBe(
    "efbbbf610d0ae900",
  );

  await client.files.delete(ids[0]);
  expect(resultsIn(await chat.say("More."))[1]).toMatchObject({
    stdout: "['relatório final.csv']\n",
    stderr: "",
    content: [{ type: "code_execution_output" }],
  });
  expect(model.requests[2].messages.slice(0, 3)).toEqual(model.requests[1].messages);
  expect(JSON.stringify(model.requests)).not.toContain("file_01");
});

test("an upload that is gone is a 404 when it is new, and a notice when an old turn's container is replaced", async () => {
  const { chat, client } = await chatWith([[says("Got it.")], [bash("ls inputs")], [says("Gone.")]]);
  const id = await upload(client, "a.csv", "a");
  await chat.say([attach(id)]);
  await client.files.delete(id);
  expect(await refusalOf(new Chat(client).say([attach(id)]))).toMatchObject({
    status: 404,
    message: `File not found: ${id}`,
  });
  expect(resultIn(await chat.say("Read it."))).toMatchObject({
    stdout: "",
    stderr: "[a.csv could not be put in $INPUT_DIR: the file has been deleted.]\n",
  });
});

test("an idle container comes back under its id with its files, and does not get its uploads twice", async () => {
  const { logger, sandboxes } = recordLogs();
  const steps = [
    [bash("echo changed > inputs/a.csv")],
    [says("Done.")],
    [edit({ command: "view", path: "inputs/a.csv" }), runs("pass")],
    [says("Back.")],
  ];
  const { chat, client } = await chatWith(steps, { logger, limits: { idleMs: 500 } });
  const { container } = await chat.say([attach(await upload(client, "a.csv", "original"))]);
  await expect.poll(() => sandboxes("stopped")).toHaveLength(1);
  const back = await chat.say("Again.");
  expect(back.container.id).toBe(container.id);
  expect(resultsIn(back)).toMatchObject([
    { content: "changed\n" },
    { stderr: expect.stringContaining("Variables are gone; files are kept") },
  ]);
});

test("an image or a document that names one of our files reaches the model with its content", async () => {
  const { chat, client, model } = await chatWith([[says("Seen.")]], {}, { tools: [] });
  const named = (type, file_id) => ({ type, source: { type: "file", file_id } });
  const [png, text] = [await upload(client, "a.png", [1, 2, 3]), await upload(client, "a.txt", "héllo")];
  expect(await refusalOf(chat.say([named("image", text)]))).toMatchObject({
    status: 400,
    message: expect.stringContaining("text/plain"),
  });
  expect(await refusalOf(chat.say([attach(text)]))).toMatchObject({
    status: 400,
    message: expect.stringContaining("code execution tool"),
  });
  await chat.say([named("image", png), named("document", text), named("document", "file_of_the_upstream")]);
  expect(model.requests[0].messages[0].content.map(({ source }) => source)).toEqual([
    { type: "base64", media_type: "image/png", data: "AQID" },
    { type: "text", media_type: "text/plain", data: "héllo" },
    { type: "file", file_id: "file_of_the_upstream" },
  ]);
});

test("deferred tools stay out of the prompt, and are found and called from code", async () => {
  const deferred = (name, description) => ({ ...tool(name, () => name), description, deferLoading: true });
  const tools = [
    tool("shown", () => ""),
    deferred("crm-listInvoices", "Unpaid bills of a customer."),
    deferred("send_mail", "Mails a customer."),
  ];
  const fromClient = {
    name: "refund",
    description: "Refunds an invoice.",
    input_schema: { type: "object" },
    allowed_callers: [CODE_TOOL.type],
    defer_loading: true,
  };
  const code =
    'print(search_tools("unpaid invoice", 1))\nhelp(send_mail)\nprint(await crm_listInvoices(), "No function" in await search_tools("zebra"))';
  const { chat, model } = await chatWith(
    [[runs(code)], [says("Done.")], [says("Same.")]],
    { tools },
    { tools: [CODE_TOOL, fromClient] },
  );

  expect(resultIn(await chat.say()).stdout).toMatch(
    /^async def crm_listInvoices\(.*Unpaid bills.*# Weaker matches: refund\nasync def send_mail\(.*\ncrm-listInvoices True\n$/s,
  );
  const { description } = model.requests[0].tools[0];
  expect(description).toMatch(/async def shown.*search_tools/s);
  expect(description).toMatch(/They cover: crm, mail\.$/);
  expect(description).not.toMatch(/invoice|send_mail|refund/i);
  await chat.send({ ...chat.request("Again."), tools: [CODE_TOOL] });
  expect(model.requests[2].tools).toEqual(model.requests[0].tools);
});

test("uploads of one name in separate conversations with one container each give their own bytes", async () => {
  const read = () => [[bash("cat inputs/a.csv")], [says("Read.")]];
  const { client } = await chatWith([...read(), ...read(), ...read()]);
  const [a, b] = [await upload(client, "a.csv", "A"), await upload(client, "a.csv", "B")];
  const replies = [];
  for (const id of [a, b, a])
    replies.push(await new Chat(client, { container: replies[0]?.container.id }).say([attach(id)]));
  expect(replies.map((reply) => resultIn(reply).stdout)).toEqual(["A", "B", "A"]);
});

test("a text file in another encoding is refused for a document block, and not garbled", async () => {
  const { chat, client } = await chatWith([]);
  const source = { type: "file", file_id: await upload(client, "a.csv", [0x63, 0xe9]) };
  expect((await refusalOf(chat.say([{ type: "document", source }]))).message).toContain("not UTF-8");
});

test("idle workspaces give way to a new file, and their container is told", async () => {
  const { logger, sandboxes } = recordLogs();
  const steps = [[bash("head -c 700000 /dev/urandom > big")], [says("Made.")], [bash("ls")], [says("Gone.")]];
  const { chat, client } = await chatWith(steps, { logger, limits: { idleMs: 200, memoryStorageMb: 1 } });
  await chat.say();
  await expect.poll(() => sandboxes("stopped")).toHaveLength(1);
  await upload(client, "a", Buffer.alloc(700_000));
  expect(resultIn(await chat.say())).toMatchObject({
    stdout: "inputs\noutputs\n",
    stderr: expect.stringContaining("could not all be brought back"),
  });
});
