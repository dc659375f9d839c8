// The config's keys `publicUrl` and `fileLinks`.
import { z } from "zod";
import { tenantName } from "../../core/quotas.ts";

const httpUrl = z.url({ protocol: /^https?$/, error: "must start with http:// or https://", abort: true });

/** It goes into Markdown. */
export const publicUrl = httpUrl.regex(/^[^\s?#@()<>]+$/, "must have no query, fragment, user, spaces or brackets");

const entry = z
  .strictObject(
    {
      publicUrl: publicUrl.optional(),
      userUrl: httpUrl.regex(/^https?:\/\/[^/@]+(?:\/|$)/i, "must have no user or password").optional(),
      userField: z.string().min(1).optional(),
      anyone: z.boolean().optional(),
    },
    {
      error: ({ code }) =>
        code === "invalid_type" ? 'must be the entry of a tenant or of "*", as in "*": { userUrl: URL }' : undefined,
    },
  )
  .refine(({ userUrl, anyone }) => !(userUrl && anyone), "has userUrl, so it cannot open links to anyone")
  .refine(({ userUrl, userField }) => userUrl || !userField, "userField needs userUrl");

export const fileLinksSection = z.record(z.union([z.literal("*"), tenantName]), entry);

export interface LinkConfig {
  publicUrl?: string | undefined;
  fileLinks?: z.output<typeof fileLinksSection> | undefined;
}

export type LinkSettings = z.output<typeof entry>;

/** A tenant's entry replaces that of `*` whole, so that it never inherits `anyone`. */
export function linkSettingsOf({ publicUrl, fileLinks = {} }: LinkConfig, tenant: string): LinkSettings {
  return { publicUrl, ...fileLinks[Object.hasOwn(fileLinks, tenant) ? tenant : "*"] };
}
