// The built program, as a user runs it. `npm test` builds it first.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { CallpenError } from "../../orchestrator/core/errors.ts";
import { packageFile } from "../../orchestrator/core/package-files.ts";
import { bareEnvironment } from "../../scripts/support/serve.mjs";
import { defaultBackend } from "../support/backends.ts";
import { tempFolder } from "../support/child.ts";

export const CLI = packageFile("dist/orchestrator/cli/main.js");
export const SANDBOX = ["--sandbox", defaultBackend.sandbox.backend];
export const OWN_FAILURE = 125;

export const ADD_TOOL = `export default [{ name: "add", description: "Adds.", run: ({ a, b }) => a + b }];`;

/** Text and bytes are written as they are, and anything else as JSON. */
export function folderWith(files: Record<string, unknown> = {}): string {
  const folder = tempFolder();
  for (const [name, content] of Object.entries(files)) {
    const isRaw = typeof content === "string" || Buffer.isBuffer(content);
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), isRaw ? content : JSON.stringify(content));
  }
  return folder;
}

/** It is stopped when the test ends. */
export function start(cwd: string, args: string[], { env = {}, input = "", cli = CLI } = {}) {
  const child = spawn(process.execPath, [cli, ...args], { cwd, env: { ...bareEnvironment(), ...env } });
  child.stdin.on("error", () => {}).end(input);
  const output = { stdout: "", stderr: "" };
  for (const stream of ["stdout", "stderr"] as const) {
    child[stream].setEncoding("utf8").on("data", (text) => {
      output[stream] += text;
    });
  }
  const ended = once(child, "close").then(([code]) => ({ code, ...output }));
  onTestFinished(async () => void (child.kill("SIGINT") && (await ended)));
  return { child, output, ended };
}

export const callpen = (...parameters: Parameters<typeof start>) => start(...parameters).ended;

/** The message with which a command refuses to start. It runs in this process, which saves a second. */
export async function refusalOfCommand(cwd: string, args: string[]): Promise<string> {
  const [before, write] = [process.cwd(), process.stdout.write];
  onTestFinished(() => {
    process.chdir(before);
    process.stdout.write = write; // Some commands take it over.
  });
  process.chdir(cwd);
  const program = (await import("../../orchestrator/cli/commands.ts")).createProgram();
  const error = await program.parseAsync(args, { from: "user" }).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(CallpenError);
  return error.message;
}

export async function startServe(cwd: string, args: string[], options = {}) {
  const program = start(cwd, ["serve", "--port", "0", ...args], options);
  await expect.poll(() => program.output.stdout.includes("\n") || program.child.exitCode !== null).toBe(true);
  const url = /listening on (\S+)/.exec(program.output.stdout)?.[1] ?? expect.fail(program.output.stderr);
  const stop = (signal: NodeJS.Signals = "SIGINT") => program.child.kill(signal) && program.ended;
  return { ...program, url, stop };
}
