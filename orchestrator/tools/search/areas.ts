// A few lines on what the deferred tools are about, so that the model knows what is worth a search. Pure.
import { type Searchable, wordsOf } from "./text.ts";

/** About 150 tokens. */
const MAX_CHARS = 560;
const MAX_AREA_CHARS = 60;
/** A name that begins with one of these has its subject in a later word. */
const NOT_A_SUBJECT = new Set(
  "add all create delete fetch find get list post put query read remove search send set update write".split(" "),
);

/** The largest areas, by name. `crm: deals` and `crm: leads` become `crm (deals, leads)`. */
export function describeAreas(tools: readonly Searchable[]): string {
  const sizes = new Map<string, number>();
  for (const area of tools.map(areaOf)) if (area) sizes.set(area, (sizes.get(area) ?? 0) + 1);
  const groups = new Map<string, string[]>();
  const ranks = new Map<string, number>();
  const areas = [...sizes]
    .sort(([one, oneSize], [other, otherSize]) => otherSize - oneSize || (one < other ? -1 : 1))
    .map(([area]) => {
      const [, group = area, part] = /^(.+?): (.+)$/.exec(area) ?? [];
      ranks.set(group, (ranks.get(group) ?? 0) + 1);
      return { group, part, rank: ranks.get(group) as number };
    })
    // Each source gets its largest area before any gets its second.
    .sort((one, other) => one.rank - other.rank);
  let chars = 0;
  for (const { group, part } of areas) {
    chars += (groups.has(group) ? 0 : group.length + 3) + (part ? part.length + 2 : 0);
    if (chars > MAX_CHARS) break;
    groups.set(group, [...(groups.get(group) ?? []), ...(part ? [part] : [])]);
  }
  const listed = [...groups].map(([group, parts]) =>
    parts.length > 0 ? `${group} (${parts.sort().join(", ")})` : group,
  );
  return [...listed.sort(), ...(chars > MAX_CHARS ? ["and more"] : [])].join(", ");
}

function areaOf({ name, area }: Searchable): string | undefined {
  const given = area?.replace(/\s+/g, " ").trim().slice(0, MAX_AREA_CHARS).toWellFormed();
  return given || wordsOf(name).find((word) => !NOT_A_SUBJECT.has(word) && /\D/.test(word));
}
