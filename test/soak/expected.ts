// What one container's runs must report, given their plans and the runs before them.
import { hash } from "node:crypto";
import { expect } from "vitest";
import type { Effects } from "./effects.ts";
import type { StoredFiles } from "./files.ts";
import { contentOf, type Draw, type PlannedCall, type PlannedFile, type PlannedRun } from "./plan.ts";
import type { Fault, Site } from "./site.ts";

const IDLE = /^\[The container was idle for [\d.]+ s \(limits.idleMs\). Variables are gone; files are kept.\]\n/;
/** Packing the files ends the Python process, even if they are then not stored. */
const PACKED = "[The Python process ended after the last run: variables are gone.]\n";
const REFUSED =
  /([\w-]+) was not handed over: The gateway's (disk is full|database is not available)[^/]*?\. (?=What|\S+ was)/g;
const KEPT = "[What was not handed over is kept in /workspace/not-handed-over.]\n";

const digestOf = (file: PlannedFile) => hash("sha256", contentOf(file));

export interface Checks {
  site: Site;
  effects: Effects;
  files: StoredFiles;
}

export class ExpectedContainer {
  readonly #checks: Checks;
  readonly #chance: Draw;
  /** What the next run must find, by path. */
  readonly #workspace: Record<string, string> = {};
  /** For each of the client's calls, the secret that came with it. */
  readonly #asked = new Map<string, string>();
  #secret: string | undefined;
  #turnBegan = 0;

  constructor(checks: Checks, chance: Draw) {
    this.#checks = checks;
    this.#chance = chance;
  }

  noteTurn(uploads: PlannedFile[]): void {
    for (const file of uploads) this.#workspace[`inputs/${file.name}`] = digestOf(file);
    this.#turnBegan = performance.now();
  }

  /** Returns the client's result. */
  answer({ key, secret }): string {
    expect(this.#asked.has(key), `${key} came twice`).toBe(false);
    this.#asked.set(key, secret);
    return `answered ${key}`;
  }

  async checkRun({ waves, kept, outputs }: PlannedRun, result): Promise<void> {
    if (result.error_code === "unavailable") return this.#count("run: no sandbox could start", ["full disk"]);
    expect(result.stdout, JSON.stringify(result)).toMatch(/^{.*}\n$/);
    const report = JSON.parse(result.stdout);
    expect(report.files, result.stderr).toEqual(this.#workspace);
    this.#checks.site.tally.add("file: checked in a sandbox", Object.keys(report.files).length);
    for (const file of kept) this.#workspace[`kept/${file.name}`] = `${digestOf(file)} ${file.mode.toString(8)}`;

    const stderr = result.stderr.replace(IDLE, "").replace(PACKED, "");
    const wasIdle = stderr !== result.stderr;
    expect(report.earlierSecret ?? undefined, result.stderr).toBe(wasIdle ? undefined : this.#secret);
    this.#count(wasIdle ? "run: after an idle time" : this.#secret ? "run: with its variables" : "run: the first");
    this.#secret = report.secret;

    for (const call of waves.flat()) this.#checkCall(call, report.calls[call.key]);
    await this.#checkOutputs(outputs, { ...result, stderr });
  }

  #checkCall(call: PlannedCall, said: string): void {
    if (call.tool === "lookup" && said === `answered ${call.key}`) {
      expect(this.#asked.get(call.key)).toBe(this.#secret);
      this.#count("call: answered by the client");
    } else {
      this.#count(...this.#checks.effects.noteOutcome(call, this.#secret, said));
    }
  }

  async #checkOutputs(outputs: PlannedFile[], { stderr, return_code, content }): Promise<void> {
    const { files } = this.#checks;
    const refused = [...stderr.matchAll(REFUSED)].map(([, name]) => name);
    expect([return_code, stderr.replace(REFUSED, "")]).toEqual(refused.length > 0 ? [1, KEPT] : [0, ""]);
    expect(content).toHaveLength(outputs.length - refused.length);
    const ids = content.map(({ file_id }) => file_id);
    for (const file of outputs) {
      if (refused.includes(file.name)) {
        this.#count("file: kept in its container, and named", ["full disk", "outage"]);
        files.mayBeListed(file);
        this.#workspace[`not-handed-over/${file.name}`] = digestOf(file);
      } else {
        await files.receive(ids.shift(), file, this.#chance);
      }
    }
  }

  /** With `causes`, the outcome is right only if one of those faults fell in this turn. */
  #count(outcome: string, causes?: Fault[]): void {
    const { site } = this.#checks;
    if (causes) expect(site.hasSuffered(causes, this.#turnBegan), `No fault explains "${outcome}"`).toBe(true);
    site.tally.add(outcome);
  }
}
