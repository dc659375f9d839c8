// The `cassette` section of the config file: the library's options for cassettes, said without code.
import { z } from "zod";
import { CallpenError, messageOf } from "../core/errors.ts";
import type { CassetteOptions } from "../testing/cassette/options.ts";

const pattern = z
  .string()
  .min(1)
  .transform((source, context) => {
    try {
      return new RegExp(source);
    } catch (error) {
      context.addIssue(messageOf(error));
      return z.NEVER;
    }
  });

const mask = z
  .strictObject({ env: z.string().min(1).optional(), pattern: pattern.optional() })
  .refine(({ env, pattern }) => (env === undefined) !== (pattern === undefined), "needs env or pattern");

export const cassetteSection = z.strictObject({
  ignore: z.array(z.string()).optional(),
  normalize: z.array(pattern).optional(),
  mask: z.record(z.string(), mask).optional(),
});

export function cassetteOptions(
  { mask = {}, ...others }: z.output<typeof cassetteSection>,
  { isRecording }: { isRecording: boolean },
): CassetteOptions {
  const masks = Object.entries(mask).map(([name, { env = "", pattern }]) => {
    const rule = pattern ?? (process.env[env]?.trim() || undefined);
    if (rule || !isRecording) return [name, rule];
    throw new CallpenError(
      "invalid_option",
      `cassette.mask.${name}: ${env} is not set, so its value cannot be masked.`,
    );
  });
  return { ...others, mask: Object.fromEntries(masks) };
}
