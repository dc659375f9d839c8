// Saves a data folder as this build writes it: `node test/store/formats/make.mjs`. Run it for each release that has a
// new migration. A saved folder never changes, because users have folders like it.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import Anthropic, { toFile } from "@anthropic-ai/sdk";
import Database from "libsql";
import OpenAI from "openai";

const CLI = join(import.meta.dirname, "../../../dist/orchestrator/cli/main.js");
const CODE = "answer = await lookup()\nopen('kept', 'w').write(answer)\nopen('outputs/made.txt', 'w').write('made é')";
const SKILL = "---\nname: notes\ndescription: Takes notes.\n---\nWrite é.";
const TOOLS = [
  { type: "code_execution_20260120", name: "code_execution" },
  { name: "lookup", input_schema: { type: "object" }, allowed_callers: ["code_execution_20260120"] },
];

const cwd = mkdtempSync(join(tmpdir(), "callpen-format-"));
writeFileSync(join(cwd, "script.json"), JSON.stringify([{ code: CODE }, "Saved."]));
const callpen = (command) => execFileSync(process.execPath, [CLI, ...command.split(" ")], { cwd, encoding: "utf8" });
const key = callpen("keys create --tenant acme").trim();
const flags = "serve --code --port 0 --script script.json --limit idleMs=3000 --log-level error".split(" ");
const gateway = spawn(process.execPath, [CLI, ...flags], { cwd, stdio: ["ignore", "pipe", "inherit"] });
process.on("exit", () => gateway.kill("SIGINT"));
const [, baseURL] = /listening on (\S+)/.exec(await once(gateway.stdout, "data"));
const { messages, skills } = new Anthropic({ baseURL, apiKey: key, authToken: null });

const skill = await skills.create({ files: [await toFile(Buffer.from(SKILL), "notes/SKILL.md")] });

const first = { model: "m", max_tokens: 1000, tools: TOOLS, messages: [{ role: "user", content: "Go." }] };
const pause = await messages.create({ ...first, container: { skills: [{ type: "custom", skill_id: skill.id }] } });
const answer = { type: "tool_result", tool_use_id: pause.content.at(-1).id, content: "looked up" };
const added = [
  { role: "assistant", content: pause.content },
  { role: "user", content: [answer] },
];
const request = { ...first, container: pause.container.id, messages: [...first.messages, ...added] };
const reply = await messages.create(request);

const openAi = new OpenAI({ baseURL: `${baseURL}/v1`, apiKey: key });
const lookup = { name: "lookup", parameters: { type: "object" } };
const chat = {
  model: "m",
  user: "ann",
  tools: [{ type: "function", function: lookup }],
  messages: [...first.messages],
};
for (const _ of ["pause", "answer"]) {
  const { content, tool_calls } = (await openAi.chat.completions.create(chat)).choices[0].message;
  const results = (tool_calls ?? []).map(({ id }) => ({ role: "tool", tool_call_id: id, content: "looked up" }));
  chat.messages.push({ role: "assistant", content, tool_calls }, ...results);
}

const asked = { model: "m", tools: [{ type: "function", ...lookup }] };
const paused = await openAi.responses.create({ ...asked, input: "Go." });
const input = [{ type: "function_call_output", call_id: paused.output.at(-1).call_id, output: "looked up" }];
const response = await openAi.responses.create({ ...asked, previous_response_id: paused.id, input });

const database = new Database(join(cwd, "callpen-data/callpen.db"));
const rows = (query) => database.prepare(query).all();
while (rows("select id from containers where archive_id is not null").length < 3) await sleep(100);
gateway.kill("SIGINT");
await once(gateway, "exit");

const literal = (value) => (typeof value === "string" ? `'${value.replaceAll("'", "''")}'` : `${value}`);
const dump = rows("select type, name, sql from sqlite_master where sql is not null").flatMap(({ type, name, sql }) => [
  sql,
  ...(type === "table" ? rows(`select * from ${name}`) : []).map(
    (row) => `insert into ${name} values (${Object.values(row).map(literal).join(", ")})`,
  ),
]);
const [auditHead] = rows("select seq, hash from audit order by seq desc limit 1");
const folder = join(import.meta.dirname, `v${rows("select version from schema_version")[0].version}`);
mkdirSync(folder);
writeFileSync(join(folder, "callpen.sql"), `${dump.join(";\n")};\n`);
writeFileSync(
  join(folder, "facts.json"),
  JSON.stringify({ madeAt: Date.now(), key, request, reply, auditHead, skill, chat, response }),
);
cpSync(join(cwd, "callpen-data/blobs"), join(folder, "blobs"), { recursive: true });
rmSync(cwd, { recursive: true });
