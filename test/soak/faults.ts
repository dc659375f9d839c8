// Which fault comes when. Each waits for the clients' progress, so that a slow machine covers as much as a fast one.
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "vitest";
import { type Clients, STUCK_MS } from "./clients.ts";
import type { Draw } from "./plan.ts";
import type { Fault, Site } from "./site.ts";
import type { smallDisk, TestDatabase } from "./storage.ts";

/** Faults hold off while a request has waited this long, so that they cannot starve it until a limit runs out. */
const STARVED_MS = 20_000;
/** For a request to fail. It is longer than SQLite waits for a lock. */
const LONGEST_WAIT_MS = 6000;
const OTHERS: Fault[] = ["restart", "full disk", "outage"];

export interface Targets {
  site: Site;
  clients: Clients;
  database: TestDatabase;
  /** Without it, the only faults are kills. */
  disk: ReturnType<typeof smallDisk> | undefined;
}

export async function inflictFaults(kills: number, targets: Targets, draw: Draw, signal: AbortSignal): Promise<void> {
  const { site, clients, disk } = targets;
  const count = (fault: Fault) => site.tally.of(`fault: ${fault}`);
  // One of each other fault for 25 kills, and more in a short run.
  const isDue = (fault: Fault) => count(fault) * Math.min(25, kills / 4) <= count("kill") && draw(2) === 0;
  while (count("kill") < kills && !signal.aborted) {
    for (let answers = draw(10) ? 1 + draw(2) : 8; answers > 0; answers--) {
      await once(clients, "answered", { signal: AbortSignal.any([signal, AbortSignal.timeout(STUCK_MS)]) });
    }
    await expect.poll(() => clients.longestWaitMs, { timeout: STUCK_MS }).toBeLessThan(STARVED_MS);
    await sleep(draw(250));
    await inflict((disk && OTHERS.find(isDue)) || "kill", targets, draw);
  }
}

async function inflict(fault: Fault, { site, clients, database, disk }: Targets, draw: Draw): Promise<void> {
  const replica = draw(site.gateways.length);
  const kill = () => site.during("kill", () => site.stop(replica, "SIGKILL"));
  if (fault === "restart") {
    await site.during(fault, () => site.stop(replica, "SIGTERM"));
  } else if (fault === "kill") {
    await kill();
    if (draw(10) === 0) {
      // Once more, while the next gateway opens the store and takes over.
      await site.launch(replica);
      await sleep(draw(800));
      await kill();
    }
  } else {
    await site.during(fault, async () => {
      const mend = await (fault === "outage" ? database.fail() : disk.fail(draw(2) * draw(300_000)));
      await once(clients, "refused", { signal: AbortSignal.timeout(LONGEST_WAIT_MS) }).catch(() => {});
      await sleep(draw(2000));
      // What the gateway could not write is then in nobody's memory.
      if (draw(2) === 0) await kill();
      await mend();
    });
  }
  if (!site.gateways[replica].url) await site.replace(replica);
}
