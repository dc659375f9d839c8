// Which operations a source offers. Pure.
import { matcher } from "../names.ts";
import type { Listed } from "./operation.ts";
import type { Source } from "./settings.ts";

type Named = Listed & { name: string };

const VALUES = {
  tags: ({ tags }: Named): string[] => tags,
  methods: ({ method }: Named): string[] => [method],
  names: ({ id, name }: Named): string[] => [id, name],
};

/** A slip in `exclude` would offer what the operator meant to keep back, so a pattern that matches nothing is warned of. */
export function filterOperations(all: Named[], source: Source, warn: (message: string) => void): Named[] {
  const testsOf = (which: "include" | "exclude") =>
    (["tags", "methods", "names"] as const).flatMap((key) => {
      const patterns = source[which]?.[key];
      const matching = (these: string[]) => {
        const pattern = matcher(these);
        return (operation: Named): boolean => VALUES[key](operation).some((value) => pattern.test(value));
      };
      for (const pattern of key === "methods" ? [] : (patterns ?? [])) {
        if (!all.some(matching([pattern]))) warn(`${which}.${key}: "${pattern}" matches no operation`);
      }
      return patterns ? [matching(patterns)] : [];
    });
  const [included, excluded] = [testsOf("include"), testsOf("exclude")];
  return all.filter((each) => included.every((test) => test(each)) && !excluded.some((test) => test(each)));
}
