// Every door through a crash and across replicas, with real `callpen serve` processes.
import { afterAll, describe, expect, onTestFinished, test } from "vitest";
import { hashOfKey } from "../../orchestrator/store/keys.ts";
import { deployment } from "../restart/deployment.ts";
import { hasPostgres, startPostgres } from "../support/postgres.ts";
import { SLOW } from "../support/slow.ts";
import { DOORS } from "./doors.ts";
import { approvalsAt } from "./gateways.ts";
import { echoModel } from "./model.ts";
import { retrying, takingTurns } from "./networks.ts";

const model = await echoModel();
afterAll(model.close);

/** Its keys are the words `tenant` and `admin`. */
function site(more = {}) {
  const keys = [
    { sha256: hashOfKey("tenant"), tenant: "a" },
    { sha256: hashOfKey("admin"), admin: true },
  ];
  const policy = [{ tool: "hold", action: "ask" }];
  const made = deployment([], { script: undefined, ...model.config, code: true, keys, policy, ...more });
  made.release();
  return made;
}

/** For each door, a conversation whose script calls a host tool, the client's tool, and one that needs approval. */
function begin(url: string, network: () => typeof fetch) {
  const conversations = DOORS.map(async ({ name, connect, hasModel }) => {
    const run = await connect({ url, key: "tenant", model: "anthropic", fetch: network() });
    await run(`name = "${name}"`);
    const found = hasModel ? "await lookup(n=1)" : "'found 1'";
    const reply = await run(`await effect(key=name)\nprint(${found}, await hold(key="approved " + name))`);
    return [reply, await run("print(name)")];
  });
  return Promise.all(conversations);
}

const REPLIES = DOORS.map(({ name }) => [`found 1 held approved ${name}\n`, `${name}\n`]);
const CALLS = DOORS.flatMap(({ name }) => [name, `approved ${name}`]).sort();

describe("on every door", SLOW, () => {
  test("a script that waits when its gateway is killed goes on, and repeats no host call", async () => {
    const { start, calls } = site();
    const first = await start();
    const approvals = approvalsAt(first.url, "admin");
    const replies = begin(first.url, () => retrying);
    await approvals.waitFor(DOORS.length);
    await first.stop("SIGKILL");
    await start(Number(new URL(first.url).port));
    await approvals.decide("approve", DOORS.length);
    expect(await replies).toEqual(REPLIES);
    expect(calls().sort()).toEqual(CALLS);
  });

  test.runIf(hasPostgres)("a conversation may go to another replica with each request", async () => {
    const postgres = await startPostgres();
    onTestFinished(() => postgres.close());
    const { start, calls } = site({ databaseUrl: await postgres.newDatabase() });
    const urls = (await Promise.all([start(), start()])).map(({ url }) => url);
    const replies = begin(urls[0], () => takingTurns(urls));
    await approvalsAt(urls[1], "admin").decide("approve", DOORS.length);
    expect(await replies).toEqual(REPLIES);
    expect(calls().sort()).toEqual(CALLS);
  });
});
