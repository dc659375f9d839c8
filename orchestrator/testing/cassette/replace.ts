// Replacing what several patterns match in a text, however often it has been escaped. Pure.

/** Those of JSON, and of Python's `repr`. */
const ESCAPE = /\\(?:u([\da-fA-F]{4})|x([\da-f]{2})|U(000[\da-f]{5})|["'\\/bfnrt])/g;
const CONTROLS: Record<string, string> = { b: "\b", f: "\f", n: "\n", r: "\r", t: "\t" };
/** JSON within JSON within JSON is common enough. Each level doubles the backslashes, so real text ends soon. */
const MAX_DEPTH = 6;

/** A text with some levels of escapes undone, and the way from a position in it to one in the original. */
interface Reading {
  text: string;
  origin(at: number): number;
}

export interface Replacement {
  /** It must have the flag `g`. */
  pattern: RegExp;
  by(match: string): string;
}

export function everywhere(pattern: RegExp): RegExp {
  return new RegExp(pattern, `${pattern.flags.replace(/[gy]/g, "")}g`);
}

function readingOf(text: string, depth: number): Reading {
  if (depth === 0) return { text, origin: (at) => at };
  const outer = readingOf(text, depth - 1);
  // For each position, by how much the escapes before it have shrunk.
  const shrunk = new Int32Array(outer.text.length + 1);
  let total = 0;
  const unescaped = outer.text.replace(ESCAPE, (written: string, unit, byte, point, at: number) => {
    const hex = unit ?? byte ?? point;
    const meant = hex
      ? String.fromCodePoint(Number.parseInt(hex, 16))
      : (CONTROLS[written.slice(1)] ?? written.slice(1));
    const end = at - total + meant.length;
    total += written.length - meant.length;
    shrunk[end] = total;
    return meant;
  });
  for (let at = 1; at <= unescaped.length; at++) shrunk[at] ||= shrunk[at - 1] as number;
  return { text: unescaped, origin: (at) => outer.origin(at + (shrunk[at] as number)) };
}

/** How many levels of escapes the text has. */
export function depthOf(text: string): number {
  let depth = 0;
  for (let rest = text; depth < MAX_DEPTH && rest.search(ESCAPE) >= 0; rest = readingOf(rest, 1).text) depth++;
  return depth;
}

/** Every pattern sees the whole text as it was, so their order does not matter. A match inside another is dropped. */
export function replaceAll(text: string, replacements: readonly Replacement[], depth = 0): string {
  const reading = readingOf(text, depth);
  const matches = replacements
    .flatMap(({ pattern, by }) =>
      Array.from(reading.text.matchAll(pattern), ({ 0: match, index }) => ({ match, index, by })),
    )
    .filter(({ match }) => match !== "")
    .sort((one, other) => one.index - other.index || other.match.length - one.match.length);
  let replaced = "";
  let done = 0;
  for (const { match, index, by } of matches) {
    const end = reading.origin(index + match.length);
    if (end <= done) continue;
    replaced += text.slice(done, reading.origin(index)) + by(match);
    done = end;
  }
  return replaced + text.slice(done);
}
