// The `toolSearch` section of the config file. It names the variable that holds a key, where the library takes the key.
import type { z } from "zod";
import { embeddingsFields, type ToolSearchOptions, toolSearchSchema } from "../tools/search/options.ts";
import { keyIn } from "./upstream-clients.ts";
import { entry, server } from "./upstream-config.ts";

export const toolSearchSection = toolSearchSchema.extend({
  embeddings: entry({ ...embeddingsFields, keyEnv: server.keyEnv }).optional(),
});

export function toolSearchOptions({ embeddings, passThrough }: z.output<typeof toolSearchSection>): ToolSearchOptions {
  if (!embeddings) return { passThrough };
  const { keyEnv, ...endpoint } = embeddings;
  return { passThrough, embeddings: { ...endpoint, key: keyEnv && keyIn(keyEnv, "toolSearch.embeddings") } };
}
