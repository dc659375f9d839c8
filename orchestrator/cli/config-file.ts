import { dirname, resolve } from "node:path";
import { z } from "zod";
import { serverToolsSchema } from "../config.ts";
import { parseOrThrow } from "../core/errors.ts";
import { limitsSchema } from "../core/limits.ts";
import { quotasSchema } from "../core/quotas.ts";
import { styleSchema } from "../core/style.ts";
import { policySchema } from "../gate/policy.ts";
import { configuredKeys } from "../gateway/access.ts";
import { fileLinksSection, publicUrl } from "../gateway/links/settings.ts";
import { oidcSection } from "../gateway/oidc/settings.ts";
import { serverEntries } from "../mcp/settings.ts";
import { sandboxSection } from "../sandbox/options.ts";
import { skillsSchema } from "../skills/options.ts";
import { cassetteSection } from "./cassette-settings.ts";
import { readData } from "./files.ts";
import { modelFields } from "./model-settings.ts";
import { openApiSection } from "./openapi-settings.ts";
import { toolSearchSection } from "./search-settings.ts";
import { webhookSection } from "./webhook-settings.ts";

const CONFIG_VERSION = 1;

export const LOG_LEVELS = ["debug", "info", "warn", "error", "silent"] as const;

export const STORAGES = ["disk", "memory"] as const;

export const port = z.int().min(0).max(65_535);

const version = z.looseObject({
  version: z
    .int()
    .min(1)
    .max(CONFIG_VERSION, `is newer than this callpen, which reads version ${CONFIG_VERSION}`)
    .optional(),
});

/** A key with nothing under it, as when its lines are commented out, is as good as absent. */
function section<Schema extends z.ZodType>(schema: Schema): z.ZodType<z.output<Schema>> {
  return z.preprocess((value) => value ?? {}, schema);
}

export function configSchema(folder: string) {
  const path = z
    .string()
    .min(1)
    .transform((given) => resolve(folder, given));
  return z.strictObject({
    version: z.unknown().optional(),
    port: port.optional(),
    host: z.string().min(1).optional(),
    publicUrl: publicUrl.optional(),
    fileLinks: section(fileLinksSection),
    tls: z.strictObject({ cert: path, key: path }).optional(),
    keys: configuredKeys.optional(),
    oidc: oidcSection.optional(),
    quotas: section(quotasSchema),
    // Unlike other sections it may not be left empty, since that is more likely a slip than a wish to allow all.
    policy: policySchema.optional(),
    hooks: path.optional(),
    webhook: webhookSection.optional(),
    audit: z.strictObject({ content: z.boolean().default(false) }).optional(),
    history: z.strictObject({ content: z.boolean().default(false) }).optional(),
    traces: z.strictObject({ endpoint: z.url({ protocol: /^https?$/ }) }).optional(),
    dataDir: path.optional(),
    storage: z.enum(STORAGES).optional(),
    ...modelFields(path),
    cassette: section(cassetteSection),
    style: styleSchema.optional(),
    code: z.boolean().optional(),
    tools: path.optional(),
    mcpServers: section(serverEntries(folder)),
    toolSearch: section(toolSearchSection),
    skills: section(skillsSchema(path)),
    openapi: section(openApiSection(folder)),
    logLevel: z.enum(LOG_LEVELS).optional(),
    sandbox: section(sandboxSection(path)),
    serverTools: section(serverToolsSchema),
    limits: section(limitsSchema),
  });
}

export type Config = z.output<ReturnType<typeof configSchema>>;

/** Paths in the file are relative to the file. Without a file, the defaults. */
export async function loadConfig(path: string | undefined): Promise<Config> {
  if (path === undefined) return configSchema(".").parse({});
  const data = (await readData(path)) ?? {};
  // First, since a newer file is likely to have keys that we do not know.
  parseOrThrow(version, data, "invalid_option", `${path}: `);
  return parseOrThrow(configSchema(dirname(path)), data, "invalid_option", `${path}: `);
}
