import { z } from "zod";
import { CallpenError } from "./errors.ts";
import { MIB } from "./limits.ts";

export const WINDOW_MS = 60_000;
export const DAY_MS = 86_400_000;
/** A gigabyte holds about half a million runs of two calls. With `storage: memory`, the history takes memory. */
const HISTORY_DEFAULTS = { days: 30, mb: 1024, mbInMemory: 16 };
/** The `retry-after` of a quota that is not a rate. Nobody knows when there will be room; sooner only adds load. */
const RETRY_AFTER_S = 5;

/** The tenant of every caller without a key: the library's user, and the clients of a `serve` that has no keys. */
export const DEFAULT_TENANT = "default";

export const tenantName = z.string().regex(/^\w[\w.-]{0,63}$/, "must be 1 to 64 letters, digits, _, . or -");

const amount = z.int().nonnegative().optional();
const quota = z.strictObject({
  requestsPerMinute: amount,
  callsPerMinute: amount,
  sandboxes: amount,
  storageMb: amount,
  tokensPerDay: amount,
  historyDays: amount,
  historyMb: amount,
});

/**
 * Quotas by tenant. `*` holds the defaults: with `{ "*": { sandboxes: 2, storageMb: 100 }, acme: { sandboxes: 8 } }`,
 * acme may have 8 sandboxes and 100 MiB, and every other tenant 2 and 100.
 */
export const quotasSchema = z.record(z.union([z.literal("*"), tenantName]), quota);

export type Quotas = z.output<typeof quotasSchema>;
type Quota = z.output<typeof quota>;
export type Rate = "requestsPerMinute" | "callsPerMinute";

/** How much of a tenant's run history is kept. */
export interface Retention {
  ageMs: number;
  bytes: number;
}

export interface RateWindow {
  endsAt: number;
  used: number;
}

/** Counters for fixed windows of one minute. A window opens with its first use. */
export interface RateWindows {
  /** Counts one use, even if it is over the quota. The `used` that is returned includes it, and no later use. */
  add(tenant: string, rate: Rate): Promise<RateWindow>;
  peek(tenant: string, rate: Rate): Promise<RateWindow | undefined>;
}

function windowsInMemory(): RateWindows {
  const windows = new Map<string, RateWindow>();
  const open = (key: string): RateWindow | undefined => {
    const window = windows.get(key);
    return window && window.endsAt > Date.now() ? window : undefined;
  };
  return {
    async add(tenant, rate) {
      const key = `${tenant} ${rate}`;
      const { endsAt = Date.now() + WINDOW_MS, used = 0 } = open(key) ?? {};
      const window = { endsAt, used: used + 1 };
      windows.set(key, window);
      return window;
    },
    peek: async (tenant, rate) => open(`${tenant} ${rate}`),
  };
}

export class QuotaError extends CallpenError {
  readonly retryAfterS: number;

  constructor(tenant: string, name: keyof Quota, value: number, retryAfterS: number, more = "") {
    super("at_capacity", `Tenant ${tenant} has used its quota of ${value} (quotas.${name}).${more}`);
    this.retryAfterS = retryAfterS;
  }
}

/** What one tenant may use. */
export class Account {
  readonly tenant: string;
  #quota: Quota;
  readonly #windows: RateWindows;

  constructor(tenant: string, allowed: Quota, windows: RateWindows) {
    this.tenant = tenant;
    this.#quota = allowed;
    this.#windows = windows;
  }

  /** What has been used so far still counts. */
  allow(quota: Quota): void {
    this.#quota = quota;
  }

  /** Counts a use, and returns an error if it is over the quota. A count of 0 only asks if one more would pass. */
  async spend(rate: Rate, count: 0 | 1 = 1): Promise<QuotaError | undefined> {
    const allowed = this.#quota[rate];
    if (allowed === undefined) return undefined;
    const window = await (count ? this.#windows.add(this.tenant, rate) : this.#windows.peek(this.tenant, rate));
    const { used = 0, endsAt = Date.now() + WINDOW_MS } = window ?? {};
    if (used - count < allowed) return undefined;
    return new QuotaError(this.tenant, rate, allowed, Math.max(1, Math.ceil((endsAt - Date.now()) / 1000)));
  }

  get limitsCalls(): boolean {
    return this.#quota.callsPerMinute !== undefined;
  }

  get limitsSandboxes(): boolean {
    return this.#quota.sandboxes !== undefined;
  }

  /** Returns an error if the tenant may not have this many sandboxes. */
  refuseSandboxes(count: number): QuotaError | undefined {
    const { sandboxes = Number.POSITIVE_INFINITY } = this.#quota;
    return count > sandboxes ? new QuotaError(this.tenant, "sandboxes", sandboxes, RETRY_AFTER_S) : undefined;
  }

  get storageBytes(): number {
    return (this.#quota.storageMb ?? Number.POSITIVE_INFINITY) * MIB;
  }

  outOfStorage(): QuotaError {
    const more = " Files, skills and workspaces count, and so do conversations until limits.conversationMs has passed.";
    return new QuotaError(this.tenant, "storageMb", this.storageBytes / MIB, RETRY_AFTER_S, more);
  }

  get limitsTokens(): boolean {
    return this.#quota.tokensPerDay !== undefined;
  }

  /** Returns an error if a tenant that has used this many tokens today may use no more. */
  refuseTokens(used: number): QuotaError | undefined {
    const { tokensPerDay = Number.POSITIVE_INFINITY } = this.#quota;
    if (used < tokensPerDay) return undefined;
    const untilMidnightS = Math.ceil((DAY_MS - (Date.now() % DAY_MS)) / 1000);
    return new QuotaError(
      this.tenant,
      "tokensPerDay",
      tokensPerDay,
      untilMidnightS,
      " The count restarts at 00:00 UTC.",
    );
  }

  retention({ isInMemory }: { isInMemory: boolean }): Retention {
    const { days, mb, mbInMemory } = HISTORY_DEFAULTS;
    const { historyDays = days, historyMb = isInMemory ? mbInMemory : mb } = this.#quota;
    return { ageMs: historyDays * DAY_MS, bytes: historyMb * MIB };
  }
}

export class Accounts {
  #quotas: Map<string, Quota>;
  readonly #accounts = new Map<string, Account>();
  readonly #windows: RateWindows;

  constructor(quotas: Quotas = {}, windows = windowsInMemory()) {
    this.#windows = windows;
    this.#quotas = new Map(Object.entries(quotas));
  }

  of(tenant: string): Account {
    let account = this.#accounts.get(tenant);
    if (!account) {
      account = new Account(tenant, this.#quotaOf(tenant), this.#windows);
      this.#accounts.set(tenant, account);
    }
    return account;
  }

  replace(quotas: Quotas): void {
    this.#quotas = new Map(Object.entries(quotas));
    for (const account of this.#accounts.values()) account.allow(this.#quotaOf(account.tenant));
  }

  #quotaOf(tenant: string): Quota {
    return { ...this.#quotas.get("*"), ...this.#quotas.get(tenant) };
  }
}
