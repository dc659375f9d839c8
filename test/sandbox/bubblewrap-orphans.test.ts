// A host that is killed while a bubblewrap sandbox starts, before it has heard of the sandbox's first process.
import { randomUUID } from "node:crypto";
import { copyFileSync, existsSync, readdirSync, symlinkSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { describe, expect, onTestFinished, test } from "vitest";
import { keepAlive } from "../../orchestrator/core/clock.ts";
import { packageFile } from "../../orchestrator/core/package-files.ts";
import { Cgroups } from "../../orchestrator/sandbox/bubblewrap/cgroups.ts";
import { openBackend } from "../../orchestrator/sandbox/choose.ts";
import { backendNamed } from "../support/backends.ts";
import { startProgram, tempFolder } from "../support/child.ts";
import { SLOW } from "../support/slow.ts";

const limits = { memoryMb: 128, cpus: 1, processes: 64, diskMb: 16 };

/** `isLaunched` is source for the host to test, which dies as soon as it holds. */
async function expectNothingLeft(template: boolean, isLaunched: string): Promise<void> {
  const [folder, deployment] = [tempFolder(), randomUUID()];
  const options = { backend: "bubblewrap", limits, deployment, folder, template };
  const host = startProgram(`
    import { openBackend } from "${pathToFileURL(packageFile("dist/orchestrator/sandbox/choose.js"))}";
    import { existsSync } from "node:fs";
    const folder = ${JSON.stringify(folder)};
    setInterval(() => {}, 1000);
    (await openBackend(${JSON.stringify(options)})).start("box");
    for (let turns = 0; !(${isLaunched}); turns++) await new Promise(setImmediate);
    process.kill(process.pid, "SIGKILL");`);
  await host.ended;
  expect(host.child.signalCode).toBe("SIGKILL");
  // On a busy machine the host may have got as far as the sandbox's record.
  await expect.poll(() => readdirSync(folder).filter((name) => name !== "box.json")).toEqual(["box"]);

  const next = await keepAlive(openBackend(options));
  onTestFinished(() => next.close());
  // Every process of the sandbox holds its listening socket.
  const connect = () =>
    next.connect("box").then(
      (socket) => void socket.destroy(),
      ({ code }) => code,
    );
  // One that has reported its pid just in time waits 30 s for its first link.
  await expect.poll(connect, { timeout: 45_000 }).toBe("ECONNREFUSED");

  utimesSync(join(folder, "box"), 0, 0);
  expect(await keepAlive(next.list())).toEqual([]);
  const cgroups = Cgroups.find(`callpen-${deployment}-`)?.folders("box") ?? [];
  expect([...readdirSync(folder), ...cgroups.filter(existsSync)]).toEqual([]);
}

describe.runIf(backendNamed("bubblewrap"))("leaves no process, and the next host removes the rest", () => {
  test("in a plain start", () => expectNothingLeft(false, "turns > 5"));
  test("in a fork", SLOW, () => expectNothingLeft(true, 'existsSync(folder + "/box")'));
});

test.runIf(backendNamed("bubblewrap"))("a copied record neither lists nor stops its sandbox", async () => {
  const [folder, copied] = [tempFolder(), tempFolder()];
  const open = (folder) => keepAlive(openBackend({ backend: "bubblewrap", limits, deployment: randomUUID(), folder }));
  const [original, copy] = await Promise.all([open(folder), open(copied)]);
  onTestFinished(() => keepAlive(original.stop("box")).finally(() => Promise.all([original.close(), copy.close()])));
  await keepAlive(original.start("box"));
  copyFileSync(join(folder, "box.json"), join(copied, "box.json"));
  writeFileSync(join(copied, "box"), "");

  expect(await copy.list()).toEqual([]);
  await keepAlive(copy.stop("box"));
  expect([await original.list(), readdirSync(copied)]).toEqual([["box"], []]);
});

test.runIf(backendNamed("bubblewrap"))(
  "a fork whose record cannot be written says why, and leaves nothing",
  SLOW,
  async () => {
    const [folder, deployment] = [tempFolder(), randomUUID()];
    const backend = await keepAlive(openBackend({ backend: "bubblewrap", limits, deployment, folder }));
    onTestFinished(() => keepAlive(backend.close()));
    // Many times, since the sandbox's exit races with the removal of its cgroups.
    for (let attempt = 0; attempt < 30; attempt++) {
      symlinkSync("/dev/full", join(folder, "box.json.partial"));
      await expect(keepAlive(backend.start("box"))).rejects.toThrow("ENOSPC");
    }
    const cgroups = Cgroups.find(`callpen-${deployment}-`)?.folders("box") ?? [];
    expect([...readdirSync(folder), ...cgroups.filter(existsSync)]).toEqual([]);
  },
);

test.runIf(backendNamed("bubblewrap"))("a backend that has closed lists no sandbox", async () => {
  const backend = await keepAlive(openBackend({ backend: "bubblewrap", limits, deployment: randomUUID() }));
  await keepAlive(backend.close());
  expect(await backend.list()).toEqual([]);
});
