// What users stored with a release opens whole in every later one. `formats/make.mjs` made these folders.
import { cpSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import Database from "libsql";
import { expect, test } from "vitest";
import { verifyChain } from "../../orchestrator/store/audit-chain.ts";
import { tempFolder } from "../support/child.ts";
import { resultIn } from "../support/messages-client.ts";
import { served } from "../support/served.ts";
import { skipAhead } from "./databases.ts";

const FORMATS = join(import.meta.dirname, "formats");

const versions = readdirSync(FORMATS).filter((name) => /^v\d+$/.test(name));

test("the folder of the first release is among them", () => expect(versions).toContain("v4"));

test.for(versions)(
  "a data folder of format %s keeps its key, turn, file, skill, idle container and audit log",
  async (version) => {
    const saved = (name: string) => readFileSync(join(FORMATS, version, name), "utf8");
    const { madeAt, key, request, reply, auditHead, skill } = JSON.parse(saved("facts.json"));
    const dataDir = tempFolder();
    cpSync(join(FORMATS, version, "blobs"), join(dataDir, "blobs"), { recursive: true });
    new Database(join(dataDir, "callpen.db")).exec(saved("callpen.sql"));
    skipAhead(madeAt - Date.now());

    const code = "import glob\nfor path in ['kept', *glob.glob('/skills/*/*')]: print(open(path).read()[-9:].strip())";
    const script = ["Not asked.", "Not asked.", { code }, "Read."];
    const { store, ...gateway } = await served({ dataDir, script });
    await expect(gateway.client.files.list()).rejects.toMatchObject({ status: 401 });
    const { messages, files, skills } = gateway.client.withOptions({ apiKey: key });

    expect(await messages.create(request)).toMatchObject({ id: reply.id, content: reply.content });

    const [{ file_id }] = resultIn(reply).content;
    expect((await files.list()).data).toMatchObject([{ id: file_id, filename: "made.txt" }]);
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

    // The migrations have added what later releases keep.
    const conversations = store.conversations(gateway.blobs);
    await conversations.add("acme", { id: "a", content: "kept", lastsMs: 60_000 });
    expect(await conversations.path("acme", "a")).toMatchObject([{ content: "kept" }]);

    await store.audit.flush();
    const { head, fault } = await verifyChain(store.audit.lines(), auditHead);
    expect([head.seq > auditHead.seq, fault]).toEqual([true, undefined]);
  },
);
