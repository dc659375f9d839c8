// These run the build, as a user does. `npm test` makes it first.
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { packageFile } from "../../orchestrator/core/package-files.ts";
import { sampleEnvironment } from "../support/backends.ts";
import { SLOW } from "../support/slow.ts";

const FOLDER = "examples/offline-tests";

async function outputOf(command: string, ...args: string[]): Promise<string> {
  const options = { cwd: packageFile(), env: { ...sampleEnvironment(), NO_COLOR: "1" } };
  return (await promisify(execFile)(command, args, options)).stdout;
}

test("the vitest example passes", SLOW, async () => {
  const args = ["run", "--root", FOLDER, "--no-cache", "--configLoader", "native"];
  expect(await outputOf(process.execPath, "node_modules/vitest/vitest.mjs", ...args)).toMatch(/Tests +2 passed \(2\)/);
});

test("the pytest example passes", async () => {
  expect(await outputOf(".venv/bin/pytest", "-q", "-p", "no:cacheprovider", FOLDER)).toContain("1 passed");
});
