// Two gateways on one PostgreSQL database and one folder.
import { once } from "node:events";
import { readdirSync, rmSync } from "node:fs";
import { request } from "node:http";
import { toFile } from "@anthropic-ai/sdk";
import { describe, expect, test } from "vitest";
import { verifyChain } from "../../orchestrator/store/audit-chain.ts";
import { callpen } from "../cli/program.ts";
import { tempFolder } from "../support/child.ts";
import { Chat, refusalOf, resultIn } from "../support/messages-client.ts";
import { hasPostgres, query } from "../support/postgres.ts";
import { served } from "../support/served.ts";
import { SLOW } from "../support/slow.ts";
import { echo } from "../support/tools.ts";
import { lazyCluster, skipAhead } from "./databases.ts";

const cluster = lazyCluster();

async function replicas(options = {}) {
  const shared = { databaseUrl: await (await cluster()).newDatabase(), dataDir: tempFolder(), ...options };
  const another = () => served(shared);
  const [one, other] = await Promise.all([another(), another()]);
  return { ...shared, one, other, another, blobs: () => readdirSync(one.blobFolder) };
}

const upload = async ({ client }, bytes = 1, fields = {}) =>
  client.files.upload({ file: await toFile(Buffer.alloc(bytes), "a"), ...fields });
const statusOf = (reply: Promise<unknown>) =>
  reply.then(
    () => 200,
    ({ status }) => status,
  );
const get = ({ url }, path: string, headers = {}) => fetch(url + path, { headers }).then(({ status }) => status);

describe.runIf(hasPostgres)("two replicas", () => {
  test("one reads and deletes what the other stored, and a blob that is missing is a 404", async () => {
    const code = "for name in 'ab': open('outputs/' + name, 'w').write('made')";
    const { one, other, blobs } = await replicas({ script: [{ code }, "Done."] });
    const [first, second] = resultIn(await new Chat(one.client).say()).content.map(({ file_id }) => file_id);
    expect(await (await other.client.files.download(first)).text()).toBe("made");
    await other.client.files.delete(first);
    expect([blobs().length, await statusOf(one.client.files.download(first))]).toEqual([1, 404]);

    rmSync(`${one.blobFolder}/${blobs()[0]}`);
    const missing = { status: 404, message: "The content is no longer stored." };
    expect(await refusalOf(other.client.files.download(second))).toMatchObject(missing);
  });

  test("a replica that starts leaves alone an upload that another is receiving", async () => {
    const { one, another, blobs } = await replicas();
    const headers = { "content-type": "multipart/form-data; boundary=b" };
    const sending = request(`${one.url}/v1/files`, { method: "POST", headers, agent: false });
    sending.write(`--b\r\ncontent-disposition: form-data; name="file"; filename="a"\r\n\r\n${"x".repeat(1000)}`);
    await expect.poll(blobs).toHaveLength(1);
    const late = await another();
    expect(await get(late, "/readyz")).toBe(200);
    await once(sending.end("\r\n--b--"), "response");
    expect((await late.client.files.list()).data).toMatchObject([{ size_bytes: 1000 }]);
  });

  test.for([
    ["limits", 400],
    ["quotas", 429],
  ])("%s.storageMb holds in total, and sweeps at once free the room once", async ([section, refused]) => {
    const settings = section === "limits" ? { storageMb: 1 } : { default: { storageMb: 1 } };
    const { one, other, blobs } = await replicas({ [section]: settings });
    const both = [one, other];
    const fill = async () => {
      const uploads = [...both, ...both, ...both].map((each) => upload(each, 300_000, { expires_in_seconds: 600 }));
      return (await Promise.all(uploads.map(statusOf))).sort();
    };
    expect([await fill(), blobs().length]).toEqual([[200, 200, 200, refused, refused, refused], 3]);
    skipAhead(601_000);
    await Promise.all([...both, ...both].map(({ store, blobs }) => store.sweep(blobs)));
    expect([blobs(), await fill()]).toEqual([[], [200, 200, 200, refused, refused, refused]]);
  });

  test("requests and calls count against one quota, and a tenant without one is not counted", async () => {
    const { one, other, databaseUrl } = await replicas({
      script: [{ code: "for n in range(2): print(await echo(n=n))" }, "Done."],
      tools: [echo],
      quotas: { asks: { requestsPerMinute: 5 }, calls: { callsPerMinute: 3 } },
    });
    const [asks, calls, free] = await Promise.all(["asks", "calls", "free"].map((tenant) => one.keyFor(tenant)));
    const list = (key, n) => get(n % 2 ? one : other, "/v1/files", { "x-api-key": key.secret });
    const statuses = await Promise.all(Array.from({ length: 8 }, (_, n) => list(asks, n)));
    expect([statuses.sort(), await list(free, 0)]).toEqual([[200, 200, 200, 200, 200, 429, 429, 429], 200]);

    const run = ({ url }) => new Chat(calls.client.withOptions({ baseURL: url })).say();
    expect(resultIn(await run(one)).return_code).toBe(0);
    const cutShort = { stdout: '{"n":0}\n', stderr: expect.stringContaining("quotas.callsPerMinute") };
    expect([resultIn(await run(other)), await statusOf(run(one))]).toMatchObject([cutShort, 429]);
    const counted = await query(databaseUrl, "select tenant from rates order by tenant");
    expect(counted).toEqual([{ tenant: "asks" }, { tenant: "calls" }]);
  });

  test(
    "a call that waits on one is decided through the other or the command line, and a revoked key ends on both",
    SLOW,
    async () => {
      const { one, other, databaseUrl } = await replicas({
        script: [{ code: "print(await asyncio.gather(echo(n=1), echo(n=2), return_exceptions=True))" }, "Done."],
        tools: [echo],
        policy: [{ action: "ask" }],
      });
      const cwd = tempFolder();
      const operate = (...args) => callpen(cwd, args, { env: { CALLPEN_DATABASE_URL: databaseUrl } });
      const [app, admin] = [await one.keyFor("acme"), await other.keyFor(undefined, true)];
      const reply = new Chat(app.client).say();
      const pending = async () => (await admin.call("GET", "/admin/approvals")).body.data;
      await expect.poll(pending).toHaveLength(2);
      const [first, second] = await pending();
      expect((await admin.call("POST", `/admin/approvals/${first.id}/deny`)).status).toBe(200);
      expect((await operate("approvals", "approve", second.id)).code).toBe(0);
      expect(resultIn(await reply).stdout).toBe(`[PermissionError('Approval to call echo was refused.'), '{"n":2}']\n`);

      const statuses = () =>
        Promise.all([one, other].map((each) => get(each, "/v1/files", { "x-api-key": app.secret })));
      expect(await statuses()).toEqual([200, 200]);
      await operate("keys", "revoke", app.id);
      expect([await statuses(), readdirSync(cwd)]).toEqual([[401, 401], []]);
      const { head, fault } = await verifyChain(other.store.audit.lines());
      expect([head.seq > 10, fault]).toEqual([true, undefined]);
    },
  );

  test("a NUL from outside names nothing", async () => {
    const { one } = await replicas();
    const [app, admin] = [await one.keyFor("acme"), await one.keyFor(undefined, true)];
    const replies = [
      await app.call("GET", "/v1/files/a%00"),
      await app.call("GET", "/v1/files?ids=a%00"),
      await admin.call("POST", "/admin/approvals/a%00/approve"),
      await refusalOf(new Chat(app.client, { container: "container_\u0000" }).say("\u0000")),
    ];
    expect(replies.map(({ status }) => status)).toEqual([404, 200, 404, 404]);
  });

  test("while the database is down requests get a 503 that names it, and afterwards they work", async () => {
    const { one, other } = await replicas({ script: [{ code: "print(await lookup())" }, "Done."] });
    const chat = new Chat(one.client);
    await chat.say();
    const postgres = await cluster();
    await postgres.stop();
    try {
      const refusals = await Promise.all([chat.answer(), upload(other), other.client.files.list()].map(refusalOf));
      expect(refusals).toMatchObject(Array(3).fill({ status: 503, message: expect.stringContaining("database") }));
      expect([await get(one, "/readyz"), await get(one, "/healthz")]).toEqual([503, 200]);
    } finally {
      await postgres.start();
    }
    expect(resultIn(await chat.answer(() => "back")).stdout).toBe("back\n");
    expect([await get(one, "/readyz"), await statusOf(upload(other))]).toEqual([200, 200]);
  });
});
