// The settings of a pen, parsed once.

import type { Tracer } from "@opentelemetry/api";
import { z } from "zod";
import { type Limits, limitsSchema } from "./core/limits.ts";
import { type Logger, loggerSchema } from "./core/logger.ts";
import { type Style, styleSchema } from "./core/style.ts";
import { type Hooks, hooksSchema, type PolicyRule, policySchema } from "./gate/policy.ts";
import type { Observer } from "./observe/events.ts";
import { type SandboxOptions, sandboxSchema } from "./sandbox/options.ts";
import { type SkillOptions, skillsSchema } from "./skills/options.ts";
import type { Tool } from "./tools/define.ts";
import { type ToolSearchOptions, toolSearchSchema } from "./tools/search/options.ts";
import { Upstream } from "./upstreams/upstream.ts";

export interface PenOptions {
  /** The host tools. */
  tools?: readonly Tool[] | undefined;
  toolSearch?: ToolSearchOptions | undefined;
  /** The model behind `pen.fetch`. `pen.run` and `pen.open` need none. */
  upstream?: Upstream | undefined;
  /** How the model is asked for code, and how Python treats that code. Small models need `plain`. Default: `managed`. */
  style?: Style | undefined;
  /** Gives every request code and the host tools unasked, and lets code call the client's tools. Default: false. */
  code?: boolean | undefined;
  /** Folders that requests to `pen.fetch` may name in `container.skills`, by `skill_id`. */
  skills?: Record<string, string | SkillOptions> | undefined;
  sandbox?: SandboxOptions | undefined;
  limits?: Partial<Limits> | undefined;
  /** What the model is offered beside Python. Both are on by default. */
  serverTools?: { bash?: boolean | undefined; editor?: boolean | undefined } | undefined;
  /** Allows, denies or holds for approval each call from code. The library's tenant is `default`. */
  policy?: readonly PolicyRule[] | undefined;
  hooks?: Hooks | undefined;
  /** An OpenTelemetry tracer, for spans of turns, model calls, runs and tool calls. */
  tracer?: Tracer | undefined;
  /** A pino logger. Without one, nothing is logged. */
  logger?: Logger | undefined;
}

export const serverToolsSchema = z.strictObject({ bash: z.boolean().default(true), editor: z.boolean().default(true) });

export const penSchema = z.strictObject({
  tools: z.array(z.custom<Tool>()).default([]),
  toolSearch: toolSearchSchema.prefault({}),
  upstream: z
    .custom<Upstream>((value) => value instanceof Upstream, "must be an upstream, such as anthropicUpstream(client)")
    .optional(),
  style: styleSchema.default("managed"),
  code: z.boolean().default(false),
  skills: skillsSchema().default({}),
  sandbox: sandboxSchema.prefault({}),
  limits: limitsSchema.prefault({}),
  serverTools: serverToolsSchema.prefault({}),
  policy: policySchema.default([]),
  hooks: hooksSchema.default({}),
  tracer: z
    .custom<Tracer>(
      (value) => typeof (value as Tracer | null)?.startSpan === "function",
      "must be an OpenTelemetry tracer",
    )
    .optional(),
  logger: loggerSchema,
});

/** What a config file says of one model, beyond where it is served. */
export interface ModelSettings {
  maxTokens?: number | undefined;
  style?: Style | undefined;
  code?: boolean | undefined;
}

export type PenSettings = z.output<typeof penSchema> & {
  settingsOf?(model: string): ModelSettings | undefined;
  /** @internal For the audit log of a command. */
  observer?: Observer | undefined;
};
