// Requests that are sent until they succeed. A failure must be of a known kind, and a fault must explain it.
import { EventEmitter } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import Anthropic from "@anthropic-ai/sdk";
import type { Draw } from "./plan.ts";
import { type Fault, KEYS, type Site } from "./site.ts";

const RETRY_MS = 200;
/** No request takes this long, even with faults and on a busy machine. */
export const STUCK_MS = 120_000;
const CUT = "the connection was cut";

/** `undefined` is for what replicas do with no fault of ours, when a busy machine lets a lease run out. */
const FAILURES: [kind: string, pattern: RegExp, causes: Fault[] | undefined][] = [
  [
    CUT,
    /^(Connection (error|to \S+ failed)|terminated|request ended without|stream ended without)/,
    ["kill", "restart"],
  ],
  ["503, no database", /database is not available/, ["outage", "full disk"]],
  ["503, no sandbox", /sandbox did not start/, ["full disk"]],
  ["503, closing", /The pen is closed/, ["restart"]],
  ["400, no room for an upload", /disk is full/, ["full disk"]],
  ["503, another gateway took over", /Another gateway has taken over|no longer holds/, undefined],
];

export class Clients extends EventEmitter<{ answered: []; refused: [] }> {
  readonly #site: Site;
  readonly #underway = new Set<{ since: number }>();

  constructor(site: Site) {
    super();
    this.#site = site;
  }

  /** How long the oldest request has gone without an answer, over all its attempts. */
  get longestWaitMs(): number {
    return Math.max(0, ...[...this.#underway].map(({ since }) => performance.now() - since));
  }

  /** Each attempt goes to any gateway that is up. */
  async send<T>(draw: Draw, request: (client: Anthropic) => Promise<T>, apiKey = KEYS.tenant): Promise<T> {
    const underway = { since: performance.now() };
    this.#underway.add(underway);
    try {
      for (;;) {
        const urls = await this.#site.urls();
        const baseURL = urls[draw(urls.length)];
        const client = new Anthropic({ baseURL, apiKey, authToken: null, maxRetries: 0, timeout: STUCK_MS });
        const sentAt = performance.now();
        try {
          return await request(client);
        } catch (error) {
          if (this.#explain(error, sentAt) !== CUT) await sleep(RETRY_MS);
        }
      }
    } finally {
      this.#underway.delete(underway);
    }
  }

  #explain(error: Error, sentAt: number): string {
    const [kind, , causes] = FAILURES.find(([, pattern]) => pattern.test(error.message)) ?? [];
    const isExplained = causes ? this.#site.hasSuffered(causes, sentAt) : this.#site.gateways.length > 1;
    // A stream that has begun can no longer send a status.
    if (!kind?.startsWith(error.status ?? "") || !isExplained) throw error;
    this.#site.tally.add(`retry: ${kind}`);
    this.#site.note(`retry: ${error.message}`);
    this.emit("refused");
    return kind;
  }
}
