// The soak's host tools. Each call adds a line to the ledger, which is on no disk that the soak fills.
import { once } from "node:events";
import { appendFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

// A gateway loads its tools after its own code and before it opens the store, so here it can wait for its turn.
if (process.env.STANDBY) {
  const called = once(process, "SIGUSR2");
  console.error("standing by");
  await called;
}

async function run({ key, secret, ms }) {
  appendFileSync("calls.txt", `${key} ${secret}\n`);
  await sleep(ms);
  return `did ${key}`;
}

export default ["effect", "guarded"].map((name) => ({ name, description: "", run }));
