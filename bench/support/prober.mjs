// Asks a gateway for /healthz again and again, on a new connection each time. It is a thread of its own, so that the
// benchmark's own work on large bodies is not counted.
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { get } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { isMainThread, parentPort, Worker, workerData } from "node:worker_threads";

/** During `work`: the longest wait, and the most that the gateway's main thread computed in one wait. */
export async function longestWait({ url, pid }, work) {
  const thread = new Worker(new URL(import.meta.url), { workerData: { url, pid } });
  try {
    await once(thread, "message");
    const began = performance.now();
    await work();
    const tookMs = performance.now() - began;
    thread.postMessage("stop");
    return { tookMs, ...(await once(thread, "message"))[0] };
  } finally {
    await thread.terminate();
  }
}

async function probe({ url, pid }) {
  const file = `/proc/${pid}/task/${pid}/schedstat`;
  const computedMs = () => (existsSync(file) ? Number.parseInt(readFileSync(file, "utf8"), 10) / 1e6 : Number.NaN);
  const ask = async () => {
    const [response] = await once(get(`${url}/healthz`, { agent: false }), "response");
    await once(response.resume(), "end");
  };
  let isStopped = false;
  parentPort.once("message", () => {
    isStopped = true;
  });
  await ask();
  parentPort.postMessage("ready");
  const longest = { waitMs: 0, computedMs: 0 };
  while (!isStopped) {
    const [began, computedBefore] = [performance.now(), computedMs()];
    await ask();
    longest.waitMs = Math.max(longest.waitMs, performance.now() - began);
    longest.computedMs = Math.max(longest.computedMs, computedMs() - computedBefore);
    await sleep(10);
  }
  parentPort.postMessage(longest);
}

if (!isMainThread) await probe(workerData);
