// Equality of JSON whatever the order of its keys, and its differences for people to read. Pure.
import { createHash } from "node:crypto";
import { structuredPatch } from "diff";
import { stringify } from "yaml";
import { isObject } from "../../core/json.ts";

const MAX_DIFF_LINES = 60;
const MAX_LINE_CHARS = 400;
/** Comparing two texts that have little in common takes quadratic time. */
const MAX_EDITS = 2000;

export function sortedJson(value: unknown): string {
  const sorted = (_key: string, each: unknown): unknown =>
    isObject(each) ? Object.fromEntries(Object.entries(each).sort(([one], [other]) => (one < other ? -1 : 1))) : each;
  return JSON.stringify(value, sorted);
}

export function fingerprint(value: unknown): string {
  return createHash("sha256").update(sortedJson(value)).digest("base64");
}

/** The diff against the recorded value that differs least. */
export function nearestDiff(recorded: readonly unknown[], actual: unknown): string {
  // As YAML, in which code and its output keep their lines.
  const lines = (value: unknown): string =>
    stringify(value, { sortMapEntries: true, lineWidth: 0, aliasDuplicateObjects: false });
  const now = lines(actual);
  let nearest = ["(too much differs to show)"];
  let maxEditLength = MAX_EDITS;
  for (const candidate of recorded) {
    const patch = structuredPatch("", "", lines(candidate), now, "", "", { context: 3, maxEditLength });
    if (!patch) continue;
    nearest = patch.hunks.flatMap((hunk) => ["@@", ...hunk.lines]);
    maxEditLength = nearest.filter((line) => /^[-+]/.test(line)).length - 1;
    if (maxEditLength < 1) break;
  }
  const shown = nearest.map((line) => (line.length > MAX_LINE_CHARS ? `${line.slice(0, MAX_LINE_CHARS)}…` : line));
  if (shown.length > MAX_DIFF_LINES) shown.splice(MAX_DIFF_LINES, shown.length, "…");
  return ["--- recorded", "+++ now", ...shown].join("\n");
}
