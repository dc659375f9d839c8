// The data folders that releases have left. `formats/make.mjs` made them.
import { cpSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import Database from "libsql";
import { expect } from "vitest";
import { verifyChain } from "../../orchestrator/store/audit-chain.ts";
import { clientAt } from "../chat/talk.ts";
import { tempFolder } from "../support/child.ts";
import { resultIn } from "../support/messages-client.ts";
import { served } from "../support/served.ts";
import { skipAhead } from "./databases.ts";

export const FORMATS = join(import.meta.dirname, "formats");

export const versions = readdirSync(FORMATS).filter((name) => /^v\d+$/.test(name));

const saved = (version: string, name: string) => readFileSync(join(FORMATS, version, name), "utf8");

export const factsOf = (version: string) => JSON.parse(saved(version, "facts.json"));

export function savedFolder(version: string): string {
  const dataDir = tempFolder();
  cpSync(join(FORMATS, version, "blobs"), join(dataDir, "blobs"), { recursive: true });
  new Database(join(dataDir, "callpen.db")).exec(saved(version, "callpen.sql"));
  return dataDir;
}

/** Serves a store that should have all that the saved folder had, and uses each part of it. */
export async function expectServedWhole(version: string, where: { dataDir: string; databaseUrl?: string }) {
  const { madeAt, key, request, reply, auditHead, skill, chat, response } = factsOf(version);
  skipAhead(madeAt - Date.now());

  const code = "import glob\nfor path in ['kept', *glob.glob('/skills/*/*')]: print(open(path).read()[-9:].strip())";
  const script = ["Not asked.", "Not asked.", { code }, ({ output }) => output];
  const { store, ...gateway } = await served({ ...where, script, code: chat !== undefined });
  await expect(gateway.client.files.list()).rejects.toMatchObject({ status: 401 });
  const { messages, files, skills } = gateway.client.withOptions({ apiKey: key });

  expect(await messages.create(request)).toMatchObject({ id: reply.id, content: reply.content });

  const [{ file_id }] = resultIn(reply).content;
  expect((await files.list()).data).toMatchObject([
    ...Array(chat ? 2 : 0).fill({ filename: "made.txt" }),
    { id: file_id, filename: "made.txt" },
  ]);
  expect(await (await files.download(file_id)).text()).toBe("made é");

  const history = [...request.messages, { role: "assistant", content: reply.content }];
  // Its records name a user, which the earlier ones in the chain do not.
  const next = await messages.create({
    ...request,
    metadata: { user_id: "ann" },
    messages: [...history, { role: "user", content: "Read it." }],
  });
  expect(resultIn(next).stdout).toBe(skill ? "looked up\nWrite é.\n" : "looked up\n");
  expect((await skills.list()).data).toEqual(skill ? [skill] : []);

  if (chat) await expectDoorsGoOn(gateway.url, key, chat, response);

  // The migrations have added what later releases keep.
  const conversations = store.conversations(gateway.blobs);
  await conversations.add("acme", { id: "a", content: "kept", lastsMs: 60_000 });
  expect(await conversations.path("acme", "a")).toMatchObject([{ content: "kept" }]);

  await store.audit.flush();
  const { head, fault } = await verifyChain(store.audit.lines(), auditHead);
  expect([head.seq > auditHead.seq, fault]).toEqual([true, undefined]);
}

/** The chat and the stored response still have their sandboxes' files, and the chat's link is still its user's. */
async function expectDoorsGoOn(url: string, apiKey: string, chat, response) {
  const client = clientAt(url, { apiKey });
  const [link] = /\/download\S+(?=\))/.exec(chat.messages.at(-1).content);
  const open = (user: string) => fetch(url + link, { headers: { "x-api-key": apiKey, "x-callpen-user": user } });
  expect([await (await open("ann")).text(), (await open("bob")).status]).toEqual(["made é", 403]);

  const messages = [...chat.messages, { role: "user", content: "Read it." }];
  const { choices } = await client.chat.completions.create({ ...chat, messages });
  expect(choices[0].message.content).toMatch(/^looked up\n/);

  expect(await client.responses.retrieve(response.id)).toMatchObject(response);
  const { model, tools, id } = response;
  const next = await client.responses.create({ model, tools, previous_response_id: id, input: "Read it." });
  expect(next.output_text).toMatch(/^looked up\n/);
}
