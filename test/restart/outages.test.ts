// With the engine or the database down, requests get an error that clients retry, and nothing is lost.
import { once } from "node:events";
import { renameSync } from "node:fs";
import { connect, createServer, type Socket } from "node:net";
import { join } from "node:path";
import Database from "libsql";
import { expect, onTestFinished, test } from "vitest";
import { Store } from "../../orchestrator/store/store.ts";
import { backendNamed } from "../support/backends.ts";
import { tempFolder } from "../support/child.ts";
import { recordLogs } from "../support/logs.ts";
import { Chat, callsIn, refusalOf, resultIn } from "../support/messages-client.ts";
import { hasPostgres, startPostgres } from "../support/postgres.ts";
import { served } from "../support/served.ts";
import { SLOW } from "../support/slow.ts";
import { deployment, turnsOf } from "./deployment.ts";

const docker = backendNamed("docker");
const SCRIPT = turnsOf(`first = await lookup()
print(first, await hold(key="once"), await lookup())`);

/** The tests' engine, behind a socket that can be taken away while its containers run on. */
async function engineBehindSwitch() {
  const path = join(tempFolder(), "engine.sock");
  const open = new Set<Socket>();
  const server = createServer({ allowHalfOpen: true }, (near) => {
    const far = connect((process.env.DOCKER_HOST ?? "/var/run/docker.sock").replace("unix://", ""));
    for (const socket of [near, far]) open.add(socket.on("error", () => {}).on("close", () => open.delete(socket)));
    near.pipe(far).pipe(near);
  });
  const start = () => once(server.listen(path), "listening");
  const stop = () => {
    server.close();
    for (const socket of open) socket.destroy();
  };
  onTestFinished(stop);
  await start();
  return { host: `unix://${path}`, start, stop };
}

/** The gateway may take the results before it notices the outage, so the retry must bring the same ones. */
async function expectUnavailable(gateway, chat: Chat) {
  for (const request of [chat.continuation(() => "a"), new Chat(gateway.client).request("Go.")]) {
    const { status, headers } = await refusalOf(gateway.client.messages.create(request));
    expect([status, headers.get("x-should-retry")]).toEqual([503, null]);
  }
  expect((await fetch(`${gateway.url}/readyz`)).status).toBe(503);
}

test.runIf(docker)("a paused script outlasts an outage of the engine", async () => {
  const engine = await engineBehindSwitch();
  const site = deployment(SCRIPT, { backend: docker, env: { DOCKER_HOST: engine.host } });
  site.release();
  const gateway = await site.start();
  const chat = new Chat(gateway.client);
  await chat.say();
  engine.stop();
  await expectUnavailable(gateway, chat);

  await engine.start();
  await chat.answer(() => "a");
  expect(resultIn(await chat.answer(() => "b")).stdout).toBe("a held once b\n");
  expect(callsIn(await new Chat(gateway.client).say())).toHaveLength(1);
});

test.runIf(hasPostgres)("a script outlasts outages of the database, while paused and while it runs", SLOW, async () => {
  const postgres = await startPostgres();
  onTestFinished(() => postgres.close());
  const site = deployment(SCRIPT, { databaseUrl: await postgres.newDatabase() });
  const gateway = await site.start();
  const chat = new Chat(gateway.client);
  await chat.say();
  await postgres.stop();
  await expectUnavailable(gateway, chat);

  await postgres.start();
  const continuation = chat.continuation(() => "a");
  const underway = chat.send(continuation);
  await expect.poll(site.calls).toEqual(["once"]);
  await postgres.stop();
  const failures = () => gateway.output.stderr.split("could not write the audit log").length;
  const before = failures();
  site.release();
  await expect.poll(failures).toBeGreaterThan(before);

  await postgres.start();
  await underway;
  expect(resultIn(await chat.answer(() => "b")).stdout).toBe("a held once b\n");
  expect(site.calls()).toEqual(["once"]);
  expect((await fetch(`${gateway.url}/readyz`)).status).toBe(200);
});

test("an idle container's files outlast an outage of the volume", async () => {
  const script = turnsOf("open('kept', 'w').write('content')", "print(open('kept').read())");
  const { client, blobFolder, store } = await served({ script, limits: { idleMs: 50 } });
  const chat = new Chat(client);
  await chat.say();
  await expect.poll(() => store.containers.unheld()).toEqual([]);
  renameSync(blobFolder, `${blobFolder}-away`);
  const request = chat.request("Read.");
  expect((await refusalOf(chat.send(request))).status).toBe(503);
  renameSync(`${blobFolder}-away`, blobFolder);
  expect(resultIn(await chat.send(request)).stdout).toBe("content\n");
});

test("a container that goes idle during an outage of the volume is archived after it", async () => {
  const script = turnsOf("open('kept', 'w').write('content')", "print(open('kept').read())");
  const { logger, lines } = recordLogs();
  const { client, blobFolder, store } = await served({ script, logger, limits: { idleMs: 50 } });
  renameSync(blobFolder, `${blobFolder}-away`);
  const chat = new Chat(client);
  await chat.say();
  await expect.poll(() => JSON.stringify(lines).split("not stored yet").length).toBeGreaterThan(5);
  renameSync(`${blobFolder}-away`, blobFolder);
  await expect.poll(() => store.containers.unheld()).toEqual([]);
  expect(resultIn(await chat.say()).stdout).toBe("content\n");
});

test("an idle container keeps its sandbox until its row names the archive, so a crash then loses nothing", async () => {
  const script = turnsOf("open('kept', 'w').write('content')", "print(open('kept').read())");
  const site = deployment(script, { limits: { idleMs: 50 } });
  const first = await site.start();
  const database = new Database(join(site.cwd, "data/callpen.db"));
  onTestFinished(() => void database.close());
  database.exec(`pragma busy_timeout = 5000; create trigger refuse before update on containers
    when new.archive_id is not null begin select raise(abort, 'refused'); end`);
  const chat = new Chat(first.client);
  await chat.say();
  await expect.poll(() => first.output.stderr).toContain("could not write to the store");
  expect(await site.sandboxes()).toHaveLength(1);
  await first.stop("SIGKILL");

  database.exec("drop trigger refuse");
  chat.client = (await site.start()).client;
  expect(resultIn(await chat.say()).stdout).toBe("content\n");
});

test.runIf(hasPostgres)("after an outage of the database, a replica gives the others time to renew", SLOW, async () => {
  const postgres = await startPostgres();
  const url = await postgres.newDatabase();
  const [a, b] = [await Store.connect(url), await Store.connect(url)];
  onTestFinished(() => Promise.all([a.close(), b.close()]).finally(postgres.close));
  await Promise.all([a.replicas.renew(1), b.replicas.renew(60_000)]);
  await a.containers.add("container_a", "t", 1, Date.now() + 3_600_000);
  await expect.poll(() => b.containers.unheld()).toHaveLength(1);

  await postgres.stop();
  await expect(b.replicas.renew(60_000)).rejects.toThrow("database");
  await postgres.start();
  await b.replicas.renew(60_000);
  await b.replicas.sweep();
  expect(await b.containers.take("t", "container_a")).toBe("busy");
});
