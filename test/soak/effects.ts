// What the scripts were told of their calls, held against the ledger that the handlers wrote.
import { expect } from "vitest";
import type { PlannedCall } from "./plan.ts";
import type { Fault, Site } from "./site.ts";

export class Effects {
  readonly #site: Site;
  /** By a call's line in the ledger: how often it may be there. */
  readonly #allowed = new Map<string, number[]>();
  readonly #afresh = new Set<string>();
  readonly #decided = new Set<string>();

  constructor(site: Site) {
    this.#site = site;
  }

  /** The call is in a first request that has no `Idempotency-Key`, so each script of those attempts may make it once. */
  mayRunAfresh(key: string): void {
    this.#afresh.add(key);
  }

  /** Call it before the decision is sent. */
  noteDecision(key: string): void {
    if (this.#decided.has(key)) return;
    this.#decided.add(key);
    expect(this.#site.deployment.calls().filter((line) => line.startsWith(`${key} `))).toEqual([]);
  }

  /** Returns the kind of outcome, and the faults that can cause it if it is no ordinary one. */
  noteOutcome({ tool, key, isDenied }: PlannedCall, secret: string, said: string): [string, Fault[]?] {
    const allow = (...times: number[]) => this.#allowed.set(`${key} ${secret}`, times);
    if (tool === "guarded") expect(this.#decided.has(key), `${key} had no decision: ${said}`).toBe(true);
    if (isDenied) {
      expect(said).toMatch(/^PermissionError.*was refused/);
      return ["call: denied, and not made"];
    }
    if (said.includes("not made, because the audit log"))
      return ["call: not recorded, and not made", ["full disk", "outage"]];
    if (tool !== "lookup" && said.includes("is unknown")) {
      allow(0, 1);
      // On a busy machine, a replica can also lose its lease.
      return ["call: outcome unknown", this.#site.gateways.length > 1 ? undefined : ["kill", "restart"]];
    }
    expect(said).toBe(`did ${key}`);
    allow(1);
    return [tool === "guarded" ? "call: approved, and made" : "call: made"];
  }

  /** For while conversations are under way. */
  checkNoneRepeated(): void {
    const ledger = this.#site.deployment.calls().sort();
    const repeated = ledger.filter((line, index) => line === ledger[index + 1]);
    expect(repeated, "Calls that were made twice").toEqual([]);
  }

  check(): void {
    const ledger = this.#site.deployment.calls();
    const times = new Map([...this.#allowed.keys()].map((line) => [line, 0]));
    for (const line of ledger) times.set(line, (times.get(line) ?? 0) + 1);
    const wrong = [...times].filter(([line, count]) => {
      const isAfresh = !this.#allowed.has(line) && this.#afresh.has(line.split(" ")[0]);
      if (isAfresh) this.#site.tally.add("effect: of an attempt that had no key");
      return !(isAfresh ? [1] : (this.#allowed.get(line) ?? [0])).includes(count);
    });
    this.#site.tally.add("effects", ledger.length);
    expect(wrong, "Calls that were made too often or too seldom").toEqual([]);
  }
}
