// What only this door has. test/doors holds it to the behaviours of every door.
import OpenAI, { toFile } from "openai";
import { describe, expect, test, vi } from "vitest";
import { Conversations } from "../../orchestrator/store/conversations.ts";
import { eventsOfReply } from "../../protocol/events.ts";
import { answers, modelServer, replyOf, says, writeEvents } from "../support/messages-server.ts";
import { served } from "../support/served.ts";
import { checkShapes, orderOf, PROGRAM_STREAMS } from "./shapes.ts";
import { functionTool, gatewayWith, interpreter, LOOKUP, outputsFor, PROGRAMS, typesOf } from "./talk.ts";

const connect = gatewayWith();
const connectWithCode = gatewayWith({ code: true });
const user = (content) => ({ role: "user", content });
const say = (text) => JSON.stringify({ text });
const fileOf = (name, text) => toFile(Buffer.from(text), name);
const asSent = ({ output_text: _text, ...response }) => response;
const TWO_PAUSES = "a = await lookup(n=1)\nprint(a, await lookup(n=2))";
const TWO_RESULTS = 'got {"n":1} got {"n":2}\n';

describe("programs", () => {
  const tools = [PROGRAMS, LOOKUP];

  test("a stream has OpenAI's events and shapes, and folds to the stored response", async () => {
    const { client } = await connect();
    let next = { input: TWO_PAUSES };
    let response: OpenAI.Responses.Response | undefined;
    for (const order of PROGRAM_STREAMS) {
      const events = [];
      const stream = client.responses.stream({ model: "m", tools, ...next });
      response = await stream.on("event", (event) => events.push(structuredClone(event))).finalResponse();
      expect(orderOf(events)).toEqual(order);
      expect(events.map((event) => event.sequence_number)).toEqual([...events.keys()]);
      expect(checkShapes(events).faults).toEqual([]);
      expect(asSent(await client.responses.retrieve(response.id))).toEqual(events.at(-1).response);
      next = { previous_response_id: response.id, input: outputsFor(response) };
    }
    expect(response.output[0]).toMatchObject({ type: "program_output", status: "completed", result: TWO_RESULTS });
  });

  test("with store: false, and callers and ids dropped, it goes on, and no result of a call reaches the model", async () => {
    const { client, create, asked } = await connect();
    const input = [user(TWO_PAUSES)];
    const send = () => create({ tools, input, store: false });
    let response = await send();
    const [program, call] = response.output;
    expect(call.caller).toEqual({ type: "program", caller_id: program.call_id });
    while (outputsFor(response).length > 0) {
      input.push(...response.output.map(({ caller: _caller, id: _id, ...item }) => item), ...outputsFor(response));
      response = await send();
    }
    expect(response.output_text).toBe(TWO_RESULTS);
    expect(asked.at(-1).messages.map(({ content }) => content.map(({ type }) => type).join())).toEqual([
      "text",
      "tool_use",
      "tool_result",
    ]);
    expect(await send()).toMatchObject({ id: response.id, output: response.output });
    await expect(client.responses.retrieve(response.id)).rejects.toMatchObject({ status: 404 });
  });

  test("a run's later pauses keep only their responses, each can be read, and the model's history is whole", async () => {
    const { client, create, next, asked, entries } = await connect();
    const responses = [await create({ tools, input: "x = [await lookup(n=n) for n in range(5)]\nprint(len(x))" })];
    const countBefore = JSON.parse(entries()).length;
    for (let pauses = 1; pauses <= 5; pauses++) {
      expect(JSON.parse(entries())).toHaveLength(countBefore + pauses - 1);
      responses.push(await next(responses.at(-1), outputsFor(responses.at(-1))));
    }
    for (const response of responses) expect(await client.responses.retrieve(response.id)).toEqual(response);
    const before = asked.at(-1).messages;
    expect((await next(responses.at(-1), "print(x[2])")).output_text).toBe('got {"n":2}\n');
    expect(asked.at(-1).messages.slice(0, before.length)).toEqual(before);
  });

  test("what cannot be done with a response gets a 400 that names it", async () => {
    const { responses } = (await connect()).client;
    const refusal = (name) => ({ status: 400, message: expect.stringContaining(`${name} is not supported`) });
    await expect(responses.cancel("resp_1")).rejects.toMatchObject(refusal("cancel"));
    await expect(responses.compact({ model: "m" })).rejects.toMatchObject(refusal("compact"));
    await expect(responses.inputTokens.count({ model: "m" })).rejects.toMatchObject(refusal("input_tokens"));
  });

  test("a branch from an older response has its history, and not the other branch's variables", async () => {
    const { create, next, asked } = await connect();
    const root = await create({ tools, input: "x = 1" });
    expect((await next(root, "x += 1\nprint(x)")).output_text).toBe("2\n");
    const branch = await next(root, "print(x)");
    expect(branch.output[1]).toMatchObject({ status: "incomplete", result: expect.stringContaining("NameError") });
    expect(JSON.stringify(asked.at(-1).messages)).toMatch(/^(?!.*x \+= 1).*x = 1.*The sandbox is new/);
  });
});

test("with code: true, a client that asked for no code sees none, and the model keeps it", async () => {
  const { create, asked } = await connectWithCode();
  const tools = [functionTool("lookup")];
  const input = [user("a = await lookup(n=1)")];
  const paused = await create({ tools, input });
  expect(paused.output).toEqual([expect.not.objectContaining({ caller: expect.anything() })]);
  input.push(...paused.output, ...outputsFor(paused));
  const answer = await create({ tools, input });
  expect(typesOf(answer)).toEqual(["message"]);
  // Vercel's AI SDK names stored items in this way.
  input.push({ type: "item_reference", id: answer.output[0].id }, user("print(a)"));
  expect((await create({ tools, input })).output_text).toBe('got {"n":1}\n');
  expect(asked.at(-1).messages[1].content).toMatchObject([{ input: { code: "a = await lookup(n=1)" } }]);
});

describe("the code interpreter", () => {
  const SHOUT = "open('outputs/out.txt', 'w').write(open('inputs/in.txt').read().upper())";

  test("it reads an upload and cites what it made, which only its tenant can fetch", async () => {
    const { client, create } = await connect();
    const { id } = await client.files.create({ file: await fileOf("in.txt", "quiet"), purpose: "user_data" });
    const response = await create({
      tools: [interpreter({ type: "auto", file_ids: [id] })],
      input: `${SHOUT}\nprint('See out.txt')`,
    });
    expect(checkShapes([asSent(response)]).faults).toEqual([]);
    const [{ container_id, outputs }, { content }] = response.output;
    const [citation] = content[0].annotations;
    expect(outputs).toEqual([{ type: "logs", logs: "See out.txt\n" }]);
    expect(citation).toMatchObject({ container_id, filename: "out.txt", start_index: 4, end_index: 11 });
    const fetchBy = ({ containers }) => containers.files.content.retrieve(citation.file_id, { container_id });
    expect(await (await fetchBy(client)).text()).toBe("QUIET");
    await expect(fetchBy((await connect()).client)).rejects.toMatchObject({ status: 404 });
    expect((await client.containers.files.list(container_id)).data.map(({ source }) => source)).toEqual([
      "assistant",
      "user",
    ]);
  });

  test("a named container serves several conversations, and its own files are deleted with it", async () => {
    const { client, create } = await connect();
    const lent = await client.files.create({ file: await fileOf("lent.txt", ""), purpose: "user_data" });
    const { id } = await client.containers.create({ name: "work" });
    await client.containers.files.create(id, { file: await fileOf("in.txt", "quiet") });
    await client.containers.files.create(id, { file_id: lent.id });
    const tools = [interpreter(id)];
    await create({ tools, input: `x = 5\n${SHOUT}` });
    expect((await create({ tools, input: "import os\nprint(x, sorted(os.listdir('inputs')))" })).output_text).toBe(
      "5 ['in.txt', 'lent.txt']\n",
    );
    expect(await client.containers.retrieve(id)).toMatchObject({ name: "work", object: "container" });
    await client.containers.delete(id);
    expect((await client.files.list()).data).toEqual([lent]);
    await expect(create({ tools, input: "1" })).rejects.toMatchObject({ status: 404 });
  });

  test("an auto container keeps its files and takes more, and two of one name keep their paths", async () => {
    const { client, create, asked } = await connect();
    const { id } = await client.files.create({ file: await fileOf("d.csv", "one"), purpose: "user_data" });
    const read = "import glob\nprint({p: open(p).read() for p in sorted(glob.glob('/workspace/inputs/*'))})";
    let response = await create({ tools: [interpreter({ type: "auto", file_ids: [id] })], input: read });
    const [{ container_id }] = response.output;
    async function readAgain() {
      response = await create({ tools: [interpreter()], previous_response_id: response.id, input: read });
      return JSON.parse(response.output_text.replaceAll("'", '"'));
    }
    const [before] = asked.at(-1).messages;
    await readAgain();
    expect(asked.at(-1).messages[0]).toEqual(before);

    const second = await client.containers.files.create(container_id, { file: await fileOf("d.csv", "two") });
    const both = { "/workspace/inputs/d.csv": "one", "/workspace/inputs/d-2.csv": "two" };
    expect([both[second.path], await readAgain()]).toEqual(["two", both]);
    await client.containers.files.delete(id, { container_id });
    expect([(await client.containers.files.list(container_id)).data, await readAgain()]).toEqual([[second], both]);
    const unknown = interpreter({ type: "auto", file_ids: ["file_none"] });
    await expect(create({ tools: [unknown], input: read })).rejects.toMatchObject({ status: 404 });
  });

  test("a request whose container's files cannot be read leaves the variables", async () => {
    const { create, next } = await connect();
    const first = await create({ tools: [interpreter()], input: "x = 7" });
    const read = vi.spyOn(Conversations.prototype, "findWhole").mockRejectedValueOnce(new Error("down"));
    await expect(next(first, "print(x)")).rejects.toMatchObject({ status: 500 });
    read.mockRestore();
    expect((await next(first, "print(x)")).output_text).toBe("7\n");
  });

  test("a branch gets none of the files that another has added", async () => {
    const { client, create } = await connect();
    const first = await create({ tools: [interpreter()], input: "x = 1" });
    for (const text of ["wrong", "right"]) {
      const { id } = await client.files.create({ file: await fileOf("a.csv", text), purpose: "user_data" });
      const tools = [interpreter({ type: "auto", file_ids: [id] })];
      const input = "import os\nprint(os.listdir('inputs'), open('inputs/a.csv').read())";
      const { output_text } = await create({ tools, input, previous_response_id: first.id });
      expect(output_text).toBe(`['a.csv'] ${text}\n`);
    }
  });

  test("code that waits for the client is shown again with its outputs, and an earlier file is cited then", async () => {
    const { create, next } = await connectWithCode();
    const calls = [{ name: "code_execution", input: { code: "print(await lookup())" } }];
    const input = JSON.stringify({ code: "open('outputs/a.txt', 'w').close()", calls });
    const paused = await create({ tools: [interpreter(), functionTool("lookup")], input });
    expect(paused.output.map(({ status }) => status)).toEqual(["completed", "in_progress", "completed"]);
    expect((await next(paused, outputsFor(paused))).output).toMatchObject([
      { code: "print(await lookup())", status: "completed", outputs: [{ logs: "got {}\n" }] },
      { content: [{ annotations: [{ filename: "a.txt" }] }] },
    ]);
  });
});

test("a stored response is its tenant's to continue, list and delete, and instructions do not carry over", async () => {
  const { client, create, next, asked } = await connect();
  const first = await create({
    instructions: "Be brief.",
    input: [user("One."), { role: "assistant", content: "Two." }, user(say("Three."))],
  });
  const second = await next(first, say("Four."));
  expect(asked.at(-1)).toEqual({ model: "m", messages: Array(5).fill(expect.anything()) });
  const listed = [];
  for await (const { content } of client.responses.inputItems.list(first.id, { limit: 2 }))
    listed.push(content[0].type);
  expect(listed).toEqual(["input_text", "output_text", "input_text"]);

  const other = await connect();
  const unknown = { status: 400, param: "previous_response_id", code: "previous_response_not_found" };
  await expect(other.next(first, "1")).rejects.toMatchObject(unknown);
  await expect(other.client.responses.delete(first.id)).rejects.toMatchObject({ status: 404 });
  await expect(other.create({ input: [{ id: first.output[0].id }] })).rejects.toMatchObject({ param: "input.0.id" });

  await client.responses.delete(first.id);
  await expect(client.responses.retrieve(first.id)).rejects.toMatchObject({ status: 404 });
  expect((await client.responses.retrieve(second.id)).output_text).toBe("Four.");
  await expect(next(second, "1")).rejects.toMatchObject(unknown);
});

test("with code: true, a function that is only direct stays so", async () => {
  const { create } = await connectWithCode();
  const tools = [functionTool("lookup"), functionTool("wire", { allowed_callers: ["direct"] })];
  const { output_text } = await create({ tools, input: "print('lookup' in globals(), 'wire' in globals())" });
  expect(output_text).toBe("True False\n");
});

test("a conversation goes on after its image is deleted, and a new one is refused", async () => {
  const { client, create, next, asked } = await connect();
  const { id } = await client.files.create({ file: await fileOf("a.png", "png"), purpose: "vision" });
  const input = [
    user([
      { type: "input_text", text: say("Seen.") },
      { type: "input_image", file_id: id },
    ]),
  ];
  const first = await create({ input });
  await client.files.delete(id);
  expect((await next(first, say("Bye."))).output_text).toBe("Bye.");
  expect(asked.at(-1).messages[0].content[1]).toEqual(says("[a.png is no longer stored.]"));
  await expect(create({ input })).rejects.toMatchObject({ status: 404 });
});

test("a text file in a function's output reaches the model as text", async () => {
  const { create, next, asked } = await connectWithCode();
  const called = await create({ tools: [functionTool("export")], input: '{"calls": [{"name": "export"}]}' });
  const output = [{ type: "input_file", filename: "a.csv", file_data: btoa("a,b") }];
  await next(called, [{ ...outputsFor(called)[0], output }]);
  expect(asked.at(-1).messages.at(-1).content[0].content).toMatchObject([{ source: { type: "text", data: "a,b" } }]);
});

test("responses that share their settings keep them until the last is deleted", async () => {
  const { client, create, entries } = await connect();
  const settings = { instructions: "Speak as a heron.", metadata: { case: "7" } };
  const first = await create({ ...settings, input: say("One.") });
  const second = await create({ ...settings, input: say("Two."), previous_response_id: first.id });
  expect(entries().match(/heron/g)).toHaveLength(1);
  await client.responses.delete(first.id);
  expect(await client.responses.retrieve(second.id)).toMatchObject(settings);
  await client.responses.delete(second.id);
  expect(entries()).not.toContain("heron");
});

test("a reply that is cut short is incomplete, and a stream that fails raises", async () => {
  const cutOff = (response) => writeEvents(response, [...eventsOfReply(replyOf([says("So")]))].slice(0, 3)).end();
  const { upstream } = await modelServer([answers([says("So")], { stop_reason: "max_tokens" }), cutOff]);
  const { responses } = new OpenAI({ baseURL: `${(await served({ upstream })).url}/v1`, apiKey: "any" });
  expect(await responses.create({ model: "m", input: "Hi." })).toMatchObject({
    status: "incomplete",
    incomplete_details: { reason: "max_output_tokens" },
    output: [{ status: "incomplete" }],
    usage: { input_tokens: 16, input_tokens_details: { cached_tokens: 5 }, output_tokens: 3, total_tokens: 19 },
  });
  await expect(responses.stream({ model: "m", input: "Hi." }).finalResponse()).rejects.toThrow(/ended before/);
});

test("files are listed by their purpose", async () => {
  const { client, anthropic, create } = await connect();
  const upload = async (purpose) => client.files.create({ file: await fileOf("kept.txt", ""), purpose });
  const kept = await upload("assistants");
  await anthropic.files.upload({ file: await fileOf("plain.txt", "") });
  await create({ tools: [interpreter()], input: "open('outputs/made.txt', 'w').close()" });
  const names = [];
  for (const purpose of ["assistants", "user_data", "assistants_output", "batch"])
    names.push((await client.files.list({ purpose })).data.map(({ filename }) => filename));
  expect([kept.purpose, names]).toEqual(["assistants", [["kept.txt"], ["plain.txt"], ["made.txt"], []]]);
  await expect(upload("a b")).rejects.toMatchObject({ status: 400, param: "purpose" });
});

test("files and models have each vendor's shapes, and a script with a Bearer key keeps Anthropic's", async () => {
  const { url, secret, client, anthropic } = await connect();
  const expires_after = { anchor: "created_at", seconds: 3600 };
  const first = await client.files.create({ file: await fileOf("a.txt", "abc"), purpose: "user_data", expires_after });
  const second = await anthropic.files.upload({ file: await fileOf("b.txt", "") });
  expect(first).toMatchObject({ object: "file", bytes: 3, expires_at: first.created_at + 3600 });
  const names = [];
  for await (const { filename } of client.files.list({ order: "asc", limit: 1 })) names.push(filename);
  expect(names).toEqual(["a.txt", "b.txt"]);
  expect(await client.files.delete(first.id)).toEqual({ id: first.id, object: "file", deleted: true });
  expect((await client.models.list()).data).toMatchObject([{ id: "scripted", object: "model", created: 0 }]);
  expect((await anthropic.models.list()).data[0]).not.toHaveProperty("object");

  const curl = async (path) =>
    (await fetch(`${url}/v1/${path}`, { headers: { authorization: `Bearer ${secret}` } })).json();
  expect(await curl(`files/${second.id}`)).toEqual(second);
  expect(await curl(`files/${first.id}`)).toMatchObject({ type: "error", error: { type: "not_found_error" } });
  expect(await curl("models")).toMatchObject({ object: "list", data: [{ type: "model", object: "model" }] });
});
