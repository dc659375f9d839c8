// What a person in a chat is shown, and the files that go each way.
import { toFile } from "@anthropic-ai/sdk";
import { expect, test } from "vitest";
import { withoutDisplay } from "../../orchestrator/gateway/chat/display.ts";
import { scriptedUpstream } from "../../orchestrator/testing/index.ts";
import { approvalsAt, sharedGateway } from "../doors/gateways.ts";
import { testPen } from "../support/backends.ts";
import { tool } from "../support/tools.ts";
import { clientAt, obedientModel, Talk } from "./talk.ts";

const model = obedientModel();
const gateway = sharedGateway(() => ({
  upstream: model.upstream,
  code: true,
  tools: [tool("pay", () => "paid")],
  policy: [{ tool: "pay", action: "ask" }],
  limits: { approvalPauseMs: 1 },
}));

async function talk(fields = {}) {
  const { url, keyFor } = await gateway();
  const key = await keyFor("acme");
  return { url, files: key.client.files, chat: new Talk(clientAt(url, { apiKey: key.secret }), fields) };
}

test("a wait for approval is shown at once, after the code, and the stream goes on to the answer", async () => {
  const { url, chat } = await talk();
  const approvals = approvalsAt(url, (await (await gateway()).keyFor(undefined, true)).secret);
  const messages = [{ role: "user", content: "run print(await pay())" }];
  const shown = { content: "", reasoning_content: "", status: [] };
  for await (const { choices, event } of await chat.client.chat.completions.create({
    model: "m",
    messages,
    stream: true,
  })) {
    for (const field of ["content", "reasoning_content"]) shown[field] += choices[0].delta[field] ?? "";
    if (event) shown.status.push(event.data.done);
    if (event?.data.done === false) await approvals.decide("approve");
  }
  expect(shown).toEqual({
    content: "paid\n",
    reasoning_content: expect.stringMatching(
      /^Running Python:\n\n```python\nprint\(await pay\(\)\)\n```\n\nWaiting for approval.*is over.\n\nOutput:\n\n```text\npaid\n```/s,
    ),
    status: [false, true],
  });
});

test("attachments reach the sandbox, and are stored once however often they are sent", async () => {
  const { chat, files } = await talk();
  const { id: file_id } = await files.upload({ file: await toFile(Buffer.from("three"), "c.txt") });
  const attached = [
    { type: "image_url", image_url: { url: `data:image/png;base64,${btoa("one")}` } },
    { type: "file", file: { filename: "../b.xlsx", file_data: `data:application/zip;base64,${btoa("two")}` } },
    { type: "file", file: { file_id } },
  ];
  const read = "run import os\nprint({n: open('inputs/' + n).read() for n in sorted(os.listdir('inputs'))})";
  const listing = "{'.._b.xlsx': 'two', 'c.txt': 'three', 'image.png': 'one'}";
  expect(await chat.say([...attached, { type: "text", text: read }])).toBe(listing);
  expect(await chat.say(read)).toBe(listing);
  expect((await files.list()).data).toHaveLength(3);
});

test("the model is shown the attachments that it can see, as what they really are", async () => {
  const { chat } = await talk();
  const kinds = { png: "\x89PNG\r\n\x1a\n", jpeg: "\xff\xd8\xff", gif: "GIF89a", webp: "RIFF\0\n\0\0WEBP" };
  await chat.say([
    { type: "image_url", image_url: { url: `data:image/tiff;base64,${btoa("II*\0")}` } },
    { type: "image_url", image_url: { url: `data:image/png;base64,${btoa(kinds.jpeg)}` } },
    ...Object.values(kinds).map((bytes) => ({ type: "file", file: { file_data: btoa(bytes) } })),
  ]);
  const shown = model.requests.at(-1).messages[0].content.flatMap(({ source }) => source?.media_type ?? []);
  expect(shown).toEqual(["jpeg", ...Object.keys(kinds)].map((kind) => `image/${kind}`));
  expect(model.seen()).toContain("/workspace/inputs/image.tif");
});

test.for([
  ["<think>One ` mark.</think>A<think>Hm.</think> `b`", "A `b`"],
  ["Use `<think>` and `</think>`.<think>Hm.</think>", "Use `<think>` and `</think>`."],
  ['```html\n<details type="reasoning">a</details>\n```', '```html\n<details type="reasoning">a</details>\n```'],
])("reasoning is taken out of %j, and a tag in code is not", ([sent, words]) => {
  expect(withoutDisplay(sent)).toBe(words);
});

test("a JSON answer has no earlier words, fence or link, and is known again", async () => {
  const code = "x = 2\nopen('outputs/a.txt', 'w').write('a')";
  const script = [
    { text: "Let me see.", code },
    '```json\n{"x": 2}\n```',
    { code: "print(x)" },
    ({ output }) => output,
  ];
  const { fetch } = await testPen({ upstream: scriptedUpstream(script), code: true });
  const chat = new Talk(clientAt("http://pen", { fetch }), { response_format: { type: "json_object" } });
  expect(await chat.say("Go.")).toBe('{"x": 2}');
  const [link] = /http:\S+(?=\))/.exec(chat.completion.choices[0].message.reasoning_content);
  expect(await (await fetch(link)).text()).toBe("a");
  expect(await chat.say("Again.")).toBe("2");
});

test("a reply goes on past ten model calls, and ends in length after fifty", async () => {
  // A tool that nobody offered needs no sandbox.
  const { fetch } = await testPen({
    upstream: scriptedUpstream(Array(50).fill({ calls: [{ name: "none" }] })),
    code: true,
  });
  const chat = new Talk(clientAt("http://pen", { fetch }));
  await chat.say("Go.");
  const [{ finish_reason, message }] = chat.completion.choices;
  expect([finish_reason, message.reasoning_content.split("misdirected_call").length - 1]).toEqual(["length", 50]);
});
