// A user's project, in which a sample runs against the built package.
import { execFile } from "node:child_process";
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { packageFile } from "../../../orchestrator/core/package-files.ts";
import { folderWith } from "../../cli/program.ts";
import { sampleEnvironment } from "../../support/backends.ts";

interface Setting {
  /** A module that is loaded first. Its exports are the names that the sample uses and does not define. */
  given?: string;
  /** Code that follows the sample, and prints what it made. */
  after?: string;
  files?: Record<string, unknown>;
  env?: Record<string, string>;
}

/** An application's folder, in which `callpen` and its development packages can be imported. */
export function project(files: Setting["files"] = {}): string {
  const inApp = Object.entries({ ...files, "node_modules/.keep": "" }).map(([name, each]) => [`app/${name}`, each]);
  const folder = folderWith(Object.fromEntries(inApp));
  symlinkSync(packageFile("node_modules"), join(folder, "node_modules"));
  symlinkSync(packageFile(), join(folder, "app/node_modules/callpen"));
  return join(folder, "app");
}

export function prepare(source: string, { given = "", after = "", files }: Setting): string {
  return project({
    ...files,
    "given.mjs": given,
    "globals.mjs": 'Object.assign(globalThis, await import("./given.mjs"));',
    "sample.mjs": `${source}\n${after}`,
  });
}

export async function runIn(cwd: string, env: Setting["env"] = {}): Promise<string> {
  const args = ["--import", "./globals.mjs", "sample.mjs"];
  const { stdout } = await promisify(execFile)(process.execPath, args, {
    cwd,
    env: { ...sampleEnvironment(), ...env },
  });
  return stdout.trim();
}

export const outputOf = (source: string, setting: Setting = {}) => runIn(prepare(source, setting), setting.env);
