// `.ci/full open_webui` installs the programs, and names their folder in CALLPEN_TEST_FRONT_ENDS.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { bareEnvironment } from "../../scripts/support/serve.mjs";
import { tempFolder } from "../support/child.ts";

/** Resolves once `healthUrl` answers. The program ends with the test, and its log is shown if that has failed. */
export async function startProgram(name: string, args: string[], healthUrl: string, variables = {}) {
  const folder = process.env.CALLPEN_TEST_FRONT_ENDS ?? expect.fail(`Set CALLPEN_TEST_FRONT_ENDS to ${name}'s folder.`);
  const child = spawn(join(folder, name), args, { cwd: tempFolder(), env: { ...bareEnvironment(), ...variables } });
  const closed = once(child, "close");
  let log = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (log = (log + text).slice(-8000)));
  onTestFinished(async ({ task }) => {
    child.kill("SIGKILL");
    await closed;
    if (task.result?.state === "fail") console.error(log);
  });

  const hasSettled = async () => child.exitCode !== null || (await fetch(healthUrl)).ok;
  await expect.poll(hasSettled, { timeout: 600_000, interval: 500 }).toBe(true);
  expect(child.exitCode).toBeNull();
}
