// Who is calling, and whether they may.
import type { Context, MiddlewareHandler } from "hono";
import { z } from "zod";
import { DEFAULT_TENANT, tenantName } from "../core/quotas.ts";
import { isoTime } from "../core/times.ts";
import { type ApiKey, hasExpired, hashOfKey, type Keys } from "../store/keys.ts";
import type { Env, Role } from "./env.ts";
import { Refusal, refuse } from "./errors.ts";
import { keyOf } from "./identity.ts";
import type { SingleSignOn } from "./oidc/single-sign-on.ts";

const LOOPBACK_HOST = /^(?:localhost|127\.\d+\.\d+\.\d+|\[::1\])(?::\d+)?$/i;

/** Keys in the config file, for a gateway that has no data folder. */
export const configuredKeys = z.array(
  z
    .strictObject({
      sha256: z
        .string()
        .regex(/^[\da-f]{64}$/i, "must be the key's SHA-256 in hex, not the key")
        .toLowerCase(),
      tenant: tenantName.optional(),
      admin: z.boolean().default(false),
      expires: isoTime.optional(),
    })
    .refine(({ tenant, admin }) => tenant || admin, "needs a tenant, or admin: true"),
);

/** Whether a web page of another site has sent the request. */
export function hasForeignOrigin(c: Context<Env>): boolean {
  const origin = c.req.header("origin");
  return origin !== undefined && origin.replace(/^https?:\/\//, "") !== c.req.header("host");
}

export class Access {
  readonly sso: SingleSignOn | undefined;
  readonly #keys: Keys;
  readonly #configured: Map<string, ApiKey>;
  readonly #onKeys: (() => void) | undefined;
  #keysExist = false;

  /** `onKeys` is called once, when it first finds that there are keys. */
  constructor(keys: Keys, configured: z.output<typeof configuredKeys>, onKeys?: () => void, sso?: SingleSignOn) {
    this.sso = sso;
    this.#keys = keys;
    this.#configured = new Map(
      configured.map(({ sha256, tenant, admin, expires }, index) => [
        sha256,
        { id: `keys.${index}`, tenant, admin, label: "", revoked: false, expiresAt: expires },
      ]),
    );
    this.#onKeys = onKeys;
  }

  /** Keys or tokens are needed once there is an issuer or a first key, and stay needed even if all keys are revoked. */
  async needsKeys(): Promise<boolean> {
    if (!this.#keysExist && (this.sso || this.#configured.size > 0 || (await this.#keys.anyExists()))) {
      this.#keysExist = true;
      this.#onKeys?.();
    }
    return this.#keysExist;
  }

  /** Without keys, only this machine's own programs are served. That excludes a web page in a browser here. */
  refuseNonLocal(): MiddlewareHandler<Env> {
    return async (c, next) => {
      const [host = "", origin] = [c.req.header("host"), c.req.header("origin")];
      // A foreign Host means DNS rebinding: a web page has pointed its own name at this machine.
      const fault = !LOOPBACK_HOST.test(host) ? `Host ${host}` : hasForeignOrigin(c) && `Origin ${origin}`;
      if (!fault || (await this.needsKeys())) return next();
      const message = `${fault} is refused: without keys, callpen serves only this machine's programs.`;
      return refuse(c, 403, message);
    };
  }

  require(role: Role): MiddlewareHandler<Env> {
    return async (c, next) => {
      if (role === "tenant" && !(await this.needsKeys())) c.set("tenant", DEFAULT_TENANT);
      else await this.admit(c, role);
      return next();
    };
  }

  /**
   * Notes on the request who is calling, or throws a `Refusal`. The two kinds of key open different routes, so that an
   * application cannot approve its own calls.
   */
  async admit(c: Context<Env>, role: Role): Promise<void> {
    const secret = keyOf(c);
    const make = `\`callpen keys create ${role === "admin" ? "--admin" : "--tenant NAME"}\` makes one.`;
    if (!secret) throw new Refusal(401, `A key is needed, in x-api-key or as a Bearer token. ${make}`);
    const hash = hashOfKey(secret);
    if (this.sso?.recognises(secret) && !this.#configured.has(hash)) return this.sso.admit(c, secret, role);
    const key = this.#configured.get(hash) ?? (await this.#keys.byHash(hash));
    if (!key) throw new Refusal(401, `This key is not known here.${this.sso ? " A token must be a signed JWT." : ""}`);
    c.set("key", key);
    if (key.revoked) throw new Refusal(401, "This key has been revoked.");
    if (hasExpired(key))
      throw new Refusal(401, `This key expired at ${new Date(key.expiresAt as number).toISOString()}. ${make}`);
    if (key.admin !== (role === "admin"))
      throw new Refusal(403, `This route needs ${role === "admin" ? "an admin" : "a tenant's"} key. ${make}`);
    if (key.tenant) c.set("tenant", key.tenant);
  }
}
