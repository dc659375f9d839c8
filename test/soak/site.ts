// The gateways under test, and which faults they are suffering.
import { EventEmitter, once } from "node:events";
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { packageFile } from "../../orchestrator/core/package-files.ts";
import { hashOfKey } from "../../orchestrator/store/keys.ts";
import { start } from "../cli/program.ts";
import { deployment } from "../restart/deployment.ts";
import { tempFolder } from "../support/child.ts";
import { SCRIPT } from "./plan.ts";
import { Tally } from "./tally.ts";

export type Fault = "kill" | "restart" | "full disk" | "outage";

export const KEYS = { tenant: "dummy-tenant-key", admin: "dummy-admin-key" };

const CONFIG = {
  tools: packageFile("test/soak/tools.mjs"),
  policy: [{ tool: "guarded", action: "ask" }],
  keys: [
    { sha256: hashOfKey(KEYS.tenant), tenant: "soak" },
    { sha256: hashOfKey(KEYS.admin), admin: true },
  ],
  // These clocks are short so that they run out often, which must lose nothing. The others keep their minutes.
  limits: { idleMs: 500, approvalPauseMs: 100, leaseMs: 1500 },
};

/** Gateways that have loaded their code and wait to replace one, so that loading and serving overlap. */
const STANDBYS = 2;
const EVENTS_SHOWN = 300;

export class Site extends EventEmitter<{ up: []; fault: [Fault] }> {
  readonly tally = new Tally();
  readonly deployment: ReturnType<typeof deployment>;
  readonly dataDir: string;
  /** By replica. One that is down has no `url`. */
  readonly gateways = [];
  readonly #env: Record<string, string>;
  readonly #standbys = [];
  readonly #events: string[] = [];
  readonly #faultEndedAt = new Map<Fault, number>();

  constructor({ dataDir = tempFolder(), databaseUrl = "", backend }) {
    super();
    this.dataDir = dataDir;
    // Node 22 and later keep compiled code there, which saves a third of each start.
    this.#env = { NODE_COMPILE_CACHE: tempFolder(), CALLPEN_DATABASE_URL: databaseUrl };
    this.deployment = deployment(SCRIPT, { ...CONFIG, backend, env: this.#env });
    symlinkSync(dataDir, join(this.deployment.cwd, "data"));
  }

  async open(replicas: number): Promise<void> {
    while (this.gateways.length < replicas) this.gateways.push(await this.deployment.start());
    while (this.#standbys.length < STANDBYS) this.#addStandby();
  }

  /** Waits until some gateway is up. */
  async urls(): Promise<string[]> {
    while (!this.gateways.some(({ url }) => url)) await once(this, "up");
    return this.gateways.flatMap(({ url }) => url ?? []);
  }

  async during(fault: Fault, work: () => Promise<unknown>): Promise<void> {
    this.tally.add(`fault: ${fault}`);
    this.emit("fault", fault);
    this.note(`${fault} begins`);
    this.#faultEndedAt.set(fault, Number.POSITIVE_INFINITY);
    await work();
    this.#faultEndedAt.set(fault, performance.now());
    this.note(`${fault} has ended`);
  }

  note(event: string): void {
    this.#events.push(`${Date.now()} ${event}`);
  }

  /** What led up to a failure: the faults, the retries and the gateways' logs. */
  recentEvents(): string {
    const logs = this.gateways.map(({ output }) => output.stderr);
    return [...this.#events.slice(-EVENTS_SHOWN), "The logs of the last gateways:", ...logs].join("\n");
  }

  hasSuffered(faults: Fault[], since: number): boolean {
    return faults.some((fault) => (this.#faultEndedAt.get(fault) ?? 0) >= since);
  }

  async stop(replica: number, signal: "SIGKILL" | "SIGTERM"): Promise<void> {
    const gateway = this.gateways[replica];
    gateway.url = undefined;
    gateway.child.kill(signal);
    const { code, stderr } = await gateway.ended;
    expect(code, `The gateway's exit code. Its log:\n${stderr}`).toBe(signal === "SIGKILL" ? null : 0);
    for (const line of stderr.split("\n").filter((each) => /^{"level":[456]0.*}$/.test(each))) {
      this.tally.add(`log: ${JSON.parse(line).msg.replace(/(: |\n).*/s, "")}`);
      this.#events.push(line);
    }
  }

  /** Resolves as the new gateway begins to open the store. */
  async launch(replica: number): Promise<void> {
    const gateway = this.#standbys.shift();
    this.#addStandby();
    await printed(gateway, "stderr", /standing by/);
    gateway.child.kill("SIGUSR2");
    this.gateways[replica] = gateway;
  }

  /** Each gateway has a new port, since another program could take the old one. */
  async replace(replica: number): Promise<void> {
    await this.launch(replica);
    const gateway = this.gateways[replica];
    gateway.url = (await printed(gateway, "stdout", /listening on (\S+) /))[1];
    this.emit("up");
  }

  /** Leaves one gateway, which starts after `meanwhile`. */
  async restartAll(flags: string[], meanwhile = async () => {}): Promise<void> {
    for (const replica of this.gateways.keys()) await this.stop(replica, "SIGTERM");
    await meanwhile();
    this.gateways.splice(0, this.gateways.length, await this.deployment.start(0, { flags }));
  }

  #addStandby(): void {
    const env = { ...this.#env, STANDBY: "true" };
    this.#standbys.push(start(this.deployment.cwd, ["serve", "--config", "c.json", "--port", "0"], { env }));
  }
}

async function printed({ child, output, ended }, stream: "stdout" | "stderr", pattern: RegExp) {
  while (!pattern.test(output[stream])) {
    const hasEnded = await Promise.race([once(child[stream], "data").then(() => false), ended]);
    if (hasEnded) expect.fail(`A gateway did not start:\n${output.stderr}`);
  }
  return pattern.exec(output[stream]);
}
