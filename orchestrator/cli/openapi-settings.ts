// The OpenAPI sources of a command: those under the config key `openapi`, and those of `--openapi`.
import { resolve } from "node:path";
import { z } from "zod";
import { parseOrThrow } from "../core/errors.ts";
import { isUrl, type Source, sourceName, sourceSchema } from "../tools/openapi/settings.ts";

export const OPENAPI_FLAG = "--openapi <[name=]spec[@baseUrl]>";

/** The path of a document is relative to `folder`. */
export function openApiSection(folder: string): z.ZodType<Record<string, Source>> {
  // A variable may well hold a URL, and is filled in only when the source is opened.
  const located = (spec: string): string => (isUrl(spec) || spec.startsWith("${") ? spec : resolve(folder, spec));
  const entry = sourceSchema.omit({ name: true }).extend({ spec: z.string().min(1).transform(located) });
  return z
    .record(sourceName, entry)
    .transform((entries) =>
      Object.fromEntries(Object.entries(entries).map(([name, each]) => [name, { ...each, name }])),
    );
}

/** By name. One with no name is listed under the flag's text, and its tools' names have no prefix. */
export function sourcesOfFlags(flags: string[] = []): Record<string, Source> {
  const entries = flags.map((flag) => {
    const [, name, spec, baseUrl] = /^(?:([\w-]+)=)?(.*?)(?:@(https?:\/\/.*))?$/is.exec(flag) ?? [];
    return [name ?? flag, parseOrThrow(sourceSchema, { name, spec, baseUrl }, "invalid_option", "--openapi: ")];
  });
  return Object.fromEntries(entries);
}
