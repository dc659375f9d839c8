// Mixed conversations under faults, for `npm run test:soak`. docs/scaling.md says what it checks.
import { expect, onTestFinished } from "vitest";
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

export async function soak({ usualKills, onlyKills = false, replicas = 1, backend = defaultBackend }) {
  const kills = Number(process.env.SOAK_KILLS ?? usualKills);
  const disk = onlyKills ? undefined : smallDisk();
  const dataDir = disk?.folder ?? tempFolder();
  const database = replicas > 1 ? await ownPostgres() : sqliteIn(dataDir);
  const site = new Site({ dataDir, databaseUrl: database.url, backend });
  const { tally } = site;
  onTestFinished(() => console.log(`Seed ${SEED}, on ${backend.name}:\n${tally}`));
  await site.open(replicas);
  const clients = new Clients(site);
  const shared = { site, clients, effects: new Effects(site), files: new StoredFiles(clients, tally) };

  let isEnding = false;
  async function talk(_: unknown, client: number) {
    for (let round = 0; !isEnding; round++) {
      const name = `client${client}-round${round}`;
      // The run goes on, since one that takes an hour should show all that is wrong.
      await new Conversation(name, SEED, shared).hold().catch((error) => {
        console.error(`${name}: ${error.stack}`, ...(error.showDiff ? [error.actual, error.expected] : []));
        tally.add("conversations that went wrong");
      });
    }
  }
  const faults = inflictFaults(kills, { site, clients, database, disk }, seeded(`${SEED}`)).finally(() => {
    isEnding = true;
  });
  await Promise.all([faults, ...Array.from({ length: CLIENTS }, talk)]);

  expect(tally.of("conversations that went wrong")).toBe(0);
  await expectNoLeftovers(site, database);
  await shared.files.check(seeded(`${SEED} check`));
  shared.effects.check();
  // Otherwise the faults have shown nothing.
  expect(tally.of("retry: the connection was cut")).toBeGreaterThan(0);
  if (onlyKills) return;
  for (const kind of ["retry: 503, no database", "run: after an idle time"])
    expect(tally.of(kind), kind).toBeGreaterThan(0);
}
