import { z } from "zod";
import { listOf } from "../openai/schema.ts";

/** Also the most that a container lists. */
export const MAX_FILES = 1000;

/** What a client may say of a new container. Its memory and its clocks are the operator's limits, whatever it asks. */
export const containerSettings = {
  file_ids: listOf(z.string(), MAX_FILES).nullish(),
  network_policy: z.object({ type: z.literal("disabled", "not supported: a sandbox has no network") }).nullish(),
  skills: z.custom((skills) => Array.isArray(skills) && skills.length === 0, "not supported").nullish(),
};
