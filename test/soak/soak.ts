// Mixed conversations under faults, for `npm run test:soak`. docs/scaling.md says what it checks.
import { expect, onTestFailed, onTestFinished } from "vitest";
import { defaultBackend } from "../support/backends.ts";
import { tempFolder } from "../support/child.ts";
import { Clients } from "./clients.ts";
import { Conversation } from "./conversation.ts";
import { Effects } from "./effects.ts";
import { inflictFaults } from "./faults.ts";
import { StoredFiles } from "./files.ts";
import { expectNoLeftovers } from "./leftovers.ts";
import { seeded } from "./plan.ts";
import { Site } from "./site.ts";
import { ownPostgres, smallDisk, sqliteIn } from "./storage.ts";

const SEED = Number(process.env.SOAK_SEED ?? 1);
const CLIENTS = 4;
const KILLS_PER_REPORT = 25;

export async function soak({ usualKills, onlyKills = false, replicas = 1, backend = defaultBackend }) {
  const kills = Number(process.env.SOAK_KILLS ?? usualKills);
  const disk = onlyKills ? undefined : smallDisk();
  const dataDir = disk?.folder ?? tempFolder();
  const database = replicas > 1 ? await ownPostgres() : sqliteIn(dataDir);
  const site = new Site({ dataDir, databaseUrl: database.url, backend });
  const { tally } = site;
  onTestFinished(() => console.log(`Seed ${SEED}, on ${backend.name}:\n${tally}`));
  onTestFailed(() => console.error(site.recentEvents()));
  await site.open(replicas);
  const clients = new Clients(site);
  const shared = { site, clients, effects: new Effects(site), files: new StoredFiles(clients, tally) };

  const began = performance.now();
  site.on("fault", (fault) => {
    const count = tally.of("fault: kill");
    if (fault !== "kill" || count % KILLS_PER_REPORT > 0) return;
    const seconds = Math.round((performance.now() - began) / 1000);
    console.log(`${count} of ${kills} kills and ${tally.of("conversations")} conversations in ${seconds} s`);
    shared.effects.checkNoneRepeated();
  });

  const ended = new AbortController();
  async function talk(_: unknown, client: number) {
    for (let round = 0; !ended.signal.aborted; round++) {
      const name = `client${client}-round${round}`;
      await new Conversation(name, SEED, shared).hold().catch((error) => {
        site.note(`${name} went wrong`);
        throw error;
      });
    }
  }
  const faults = inflictFaults(kills, { site, clients, database, disk }, seeded(`${SEED}`), ended.signal);
  const talks = Array.from({ length: CLIENTS }, talk);
  await Promise.all([faults.then(() => ended.abort()), ...talks]).catch(async (error) => {
    // A fault that is under way would otherwise start a gateway that nothing stops.
    ended.abort();
    await faults.catch(() => {});
    throw error;
  });

  await expectNoLeftovers(site, database);
  await shared.files.check(seeded(`${SEED} check`));
  shared.effects.check();
  // Otherwise the faults have shown nothing.
  expect(tally.of("retry: the connection was cut")).toBeGreaterThan(0);
  if (onlyKills) return;
  for (const kind of ["retry: 503, no database", "run: after an idle time"])
    expect(tally.of(kind), kind).toBeGreaterThan(0);
}
