// What the operator says about calls from code: rules in data, and hooks in code. Pure.
import { z } from "zod";
import type { Stub } from "../../protocol/link.ts";
import { SERVER_TOOLS } from "../../protocol/messages.ts";
import { CallpenError } from "../core/errors.ts";
import { httpMethods, type ToolTraits } from "../tools/define.ts";

export type PolicyAction = "allow" | "deny" | "ask";

/** The first rule that matches a call decides it. A call that none matches is allowed. */
export interface PolicyRule {
  /** Names, in which `*` stands for any text. Without it, every tenant. */
  tenant?: string | readonly string[] | undefined;
  /** The tools' own names, not their Python aliases. Without it, every tool. */
  tool?: string | readonly string[] | undefined;
  /** HTTP methods. It matches only tools that have one, as those from OpenAPI do. */
  method?: string | readonly string[] | undefined;
  /** `false` matches every tool that is not known to be read-only. */
  readOnly?: boolean | undefined;
  action: PolicyAction;
  /** How many calls that match this rule one run may make. */
  maxCalls?: number | undefined;
  /** Added to the error that a denial raises. */
  reason?: string | undefined;
}

export interface HookCall {
  tenant: string;
  runId: string;
  tool: string;
  /** A copy, which has passed the tool's schema. */
  input: Record<string, unknown>;
}

// biome-ignore lint/suspicious/noConfusingVoidType: a hook that only looks has no return statement.
type Maybe<T> = T | void | Promise<T | void>;

/** A hook that throws, or returns what it should not, denies the call or withholds the text. */
export interface Hooks {
  /** Sees each call that the rules let through. It can only be stricter than they are. */
  beforeCall?: ((call: HookCall) => Maybe<PolicyAction | { deny: string }>) | undefined;
  /** Answers `ask`: only `true` approves. `signal` aborts when the answer is no longer wanted. */
  approve?: ((call: HookCall, context: { signal: AbortSignal }) => boolean | Promise<boolean>) | undefined;
  /** Returns the text that the code gets in place of `result`. */
  afterCall?: ((call: HookCall & { result: string }) => Maybe<string>) | undefined;
  /** Returns the text that the model gets in place of a run's output. With it, output is not live. */
  beforeOutput?: ((output: { tenant: string; runId: string; text: string }) => Maybe<string>) | undefined;
}

const pattern = z
  .string()
  .regex(/^[\w.*-]+$/, "must be a name, in which * stands for any text; list several as an array");
const patterns = z.preprocess((value) => (typeof value === "string" ? [value] : value), z.array(pattern).min(1));

export const policySchema = z.array(
  z.strictObject({
    tenant: patterns.optional(),
    tool: patterns.optional(),
    method: httpMethods.optional(),
    readOnly: z.boolean().optional(),
    action: z.enum(["allow", "deny", "ask"]),
    maxCalls: z.int().nonnegative().optional(),
    reason: z.string().optional(),
  }),
);

const hook = z.custom((value) => typeof value === "function", "must be a function").optional();

// Strict, because a misspelt hook would silently guard nothing.
export const hooksSchema = z.strictObject({
  beforeCall: hook,
  approve: hook,
  afterCall: hook,
  beforeOutput: hook,
}) as z.ZodType<Hooks>;

export interface Rule extends Pick<PolicyRule, "action" | "maxCalls" | "reason"> {
  /** Its place in the config, as in `policy.2`. */
  name: string;
  /** Whether it names its tools, and is not a rule for all. */
  namesTools?: boolean;
}

const NO_RULE: Rule = { name: "default", action: "allow" };

export class Policy {
  readonly #rules: { tenant: RegExp; fits(tool: ToolTraits): boolean; rule: Rule }[];

  constructor(rules: z.output<typeof policySchema> = []) {
    this.#rules = rules.map(({ tenant, tool, method, readOnly, ...rule }, index) => ({
      tenant: matcher(tenant),
      fits: toolMatcher(matcher(tool), method, readOnly),
      rule: { ...rule, name: `policy.${index}`, namesTools: tool !== undefined },
    }));
  }

  ruleFor(tenant: string, tool: ToolTraits): Rule {
    return this.#rules.find((each) => each.tenant.test(tenant) && each.fits(tool))?.rule ?? NO_RULE;
  }

  /** The same for all tenants to whom the same rules apply. */
  keyFor(tenant: string): string {
    return this.#rules.map((each) => Number(each.tenant.test(tenant))).join("");
  }
}

/** A rule that names the wrong thing would guard nothing, silently. Returns a warning for each that may do so. */
export function checkNames(rules: z.output<typeof policySchema>, hostTools: readonly Stub[]): string[] {
  const real = new Set(hostTools.map(({ name }) => name));
  return rules.flatMap(({ tool = [] }, index) =>
    tool
      .filter((name) => !real.has(name))
      .flatMap((name) => {
        const at = `policy.${index}.tool: "${name}"`;
        if ((SERVER_TOOLS as readonly string[]).includes(name)) {
          throw new CallpenError("invalid_option", `${at} is not called from code. Switch it off under serverTools.`);
        }
        const aliased = hostTools.find(({ alias }) => alias === name);
        if (aliased)
          throw new CallpenError(
            "invalid_option",
            `${at} is a Python alias. Write the tool's name, "${aliased.name}".`,
          );
        const prefixed = hostTools.find((each) => each.name.endsWith(`_${name}`));
        return prefixed ? [`${at} matches no host tool. If it is not a client's tool, write "${prefixed.name}".`] : [];
      }),
  );
}

function toolMatcher(names: RegExp, methods: unknown[] | undefined, readOnly: boolean | undefined) {
  return (tool: ToolTraits): boolean =>
    names.test(tool.name) &&
    (methods === undefined || methods.includes(tool.method)) &&
    (readOnly === undefined || readOnly === (tool.readOnly ?? false));
}

function matcher(names = ["*"]): RegExp {
  return new RegExp(`^(?:${names.map((name) => name.replaceAll(".", "\\.").replace(/\*+/g, ".*")).join("|")})$`, "s");
}
