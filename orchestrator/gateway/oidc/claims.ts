// From a verified token's claims to a user, a tenant and an admin's reach. Pure.
import { userName } from "../../core/identity.ts";
import { tenantName } from "../../core/quotas.ts";
import { Refusal } from "../errors.ts";
import type { OidcSettings } from "./settings.ts";

export type Claims = Record<string, unknown>;

/** OAuth gives a list of scopes as one string with spaces. */
const SCOPE_CLAIMS = ["scope", "scp"];

export function userIn(claims: Claims, { user: { claim } }: OidcSettings): string {
  const user = nameAt(claims, claim);
  if (!user) throw new Refusal(401, `The claim \`${claim}\` is missing, or holds no user's name (oidc.user).`);
  // Many issuers let people type in any address.
  if (claim === "email" && String(claims.email_verified) === "false")
    throw new Refusal(401, "The issuer has not verified this user's email address (oidc.user).");
  return user;
}

export function nameAt(claims: unknown, path: string): string | undefined {
  const value = claimAt(claims, path);
  return userName.safeParse(Number.isSafeInteger(value) ? String(value) : value).data;
}

export function tenantIn(claims: Claims, { tenant: rule }: OidcSettings): string {
  if (rule === undefined) throw new Refusal(403, "This route needs a tenant, and tokens have none here (oidc.tenant).");
  if (typeof rule === "string") return rule;
  const found = valuesOf(claims, rule.claim);
  const tenant = rule.values
    ? Object.entries(rule.values).find(([value]) => found.includes(value))?.[1]
    : tenantName.safeParse(found.length === 1 ? found[0] : undefined).data;
  if (tenant) return tenant;
  throw new Refusal(403, `The claim \`${rule.claim}\` ${faultOf(found, "does not name one tenant")} (oidc.tenant).`);
}

/** Undefined for an admin of all tenants. Only a listed value makes one, so a claim that is missing never does. */
export function adminsTenantIn(claims: Claims, settings: OidcSettings): string | undefined {
  const { admin } = settings;
  if (!admin) throw new Refusal(403, "This route needs an admin, and no token makes one here (oidc.admin).");
  const found = valuesOf(claims, admin.claim);
  if (admin.allTenants.some((value) => found.includes(value))) return undefined;
  if (admin.ownTenant.some((value) => found.includes(value))) return tenantIn(claims, settings);
  const fault = faultOf(found, "has no value that makes one");
  throw new Refusal(403, `This needs an admin, and the claim \`${admin.claim}\` ${fault} (oidc.admin).`);
}

function faultOf(found: string[], otherwise: string): string {
  return found.length === 0 ? "is missing or empty" : otherwise;
}

/** Issuers give groups and roles as one value, as a list, or as the keys of an object. */
function valuesOf(claims: Claims, name: string): string[] {
  const value = claimAt(claims, name);
  if (typeof value === "string" && SCOPE_CLAIMS.includes(name)) return value.split(" ");
  const all = Array.isArray(value) ? value : isObject(value) ? Object.keys(value) : [value];
  return all.filter((each) => each !== undefined && typeof each !== "object").map(String);
}

/** A dot may step into an object, as in `realm_access.roles`, or be part of a name, as in `https://example.com/roles`. */
function claimAt(claims: unknown, path: string): unknown {
  if (!isObject(claims)) return undefined;
  if (Object.hasOwn(claims, path)) return claims[path];
  return Object.keys(claims)
    .filter((name) => path.startsWith(`${name}.`))
    .map((name) => claimAt(claims[name], path.slice(name.length + 1)))
    .find((value) => value !== undefined);
}

function isObject(value: unknown): value is Claims {
  return typeof value === "object" && value !== null;
}
