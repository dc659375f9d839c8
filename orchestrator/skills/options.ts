// The operator's skills, as a pen's options and the config file name them.
import { z } from "zod";
import { tenantName } from "../core/quotas.ts";

export const SKILL_ID = /^[\w-]{1,128}$/;

export interface SkillOptions {
  /** The folder that holds `SKILL.md`. It is read once, at the start. */
  folder: string;
  /** Who may use it. Default: every tenant. */
  tenants?: readonly string[] | undefined;
  /** Gives it to every request with code, even one that does not name it. Default: false. */
  always?: boolean | undefined;
}

/** By the `skill_id` under which requests name each. A string is short for `{ folder }`. */
export function skillsSchema(path: z.ZodType<string, string> = z.string().min(1)) {
  const entry = z.strictObject({
    folder: path,
    tenants: z.array(tenantName).min(1).optional(),
    always: z.boolean().optional(),
  });
  return z.record(
    z.string().regex(SKILL_ID, "an id must be 1 to 128 letters, digits, _ or -"),
    z.preprocess((given) => (typeof given === "string" ? { folder: given } : given), entry),
  );
}
