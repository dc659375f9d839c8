// `JSON.stringify` in pieces. This only finds where a large value can be cut; the pieces are written natively.

/** A value's weight is about the time that it takes to write, counted in characters of a string. */
const VALUE_WEIGHT = 32;
/** This much is written in a few milliseconds. */
export const PIECE_WEIGHT = 256 * 1024;
/** What is deeper counts as heavy, so that weighing a circular value ends. */
const MAX_WEIGHED_DEPTH = 256;

/** It gets the members of a large list or object a few at a time, under other indexes, and never the whole. */
export type Replacer = (key: string, value: unknown) => unknown;

type Members = Record<string | number, unknown>;

/** Takes no longer than writing a value of that weight. */
export function weighsMoreThan(value: unknown, most: number): boolean {
  return weigh(value, most, 0) > most;
}

/** Joined, the pieces are what `JSON.stringify` gives, or `null` where that gives nothing. */
export function* jsonPieces(value: unknown, replacer?: Replacer, most = PIECE_WEIGHT): Generator<string, void> {
  // Noted while weighing, so that no large value is weighed again for each level above it.
  const heavy = new Set<unknown>();
  const ancestors = new Set<unknown>();
  const weightOf = (each: unknown): number => (heavy.has(each) ? most + 1 : weigh(each, most, 0, heavy));
  const writeWhole = (each: unknown): string => JSON.stringify(each, replacer) ?? "null";

  function* writeHeavy(each: unknown): Generator<string> {
    if (typeof each === "string") return yield* stringPieces(each, most);
    if (ancestors.has(each)) throw new TypeError("Converting circular structure to JSON");
    ancestors.add(each);
    yield* writeMembers(each as Members);
    ancestors.delete(each);
  }

  function* writeMembers(holder: Members): Generator<string> {
    const keys = Array.isArray(holder) ? undefined : Object.keys(holder);
    const length = (keys ?? holder).length as number;
    const sliceOf = (from: number, to: number): unknown =>
      keys
        ? Object.fromEntries(keys.slice(from, to).map((key) => [key, holder[key]]))
        : (holder as unknown as unknown[]).slice(from, to);
    let comma = "";
    yield keys ? "{" : "[";
    for (let from = 0, to = 0; from < length; from = to) {
      for (let room = most; to < length && room > 0; to++) {
        const weight = weightOf(holder[keys?.[to] ?? to]);
        if (weight > most) break;
        room -= weight + (keys?.[to]?.length ?? 0);
      }
      if (to > from) {
        const text = writeWhole(sliceOf(from, to)).slice(1, -1);
        yield text && comma + text;
        if (text) comma = ",";
      } else {
        yield keys ? `${comma}${JSON.stringify(keys[to])}:` : comma;
        yield* writeHeavy(holder[keys?.[to] ?? to]);
        comma = ",";
        to++;
      }
    }
    yield keys ? "}" : "]";
  }

  if (weightOf(value) > most) yield* writeHeavy(value);
  else yield writeWhole(value);
}

function* stringPieces(text: string, most: number): Generator<string> {
  yield '"';
  for (let from = 0, to = most; from < text.length; from = to, to += most) {
    // Half of a surrogate pair would be written as an escape.
    if ((text.codePointAt(to - 1) ?? 0) > 0xffff) to++;
    yield JSON.stringify(text.slice(from, to)).slice(1, -1);
  }
  yield '"';
}

/** Stops once it is past `most`. Only strings, lists and plain objects can be cut, so nothing else is looked into. */
function weigh(value: unknown, most: number, depth: number, heavy?: Set<unknown>): number {
  if (typeof value === "string") return VALUE_WEIGHT + value.length;
  if (!isPlain(value)) return VALUE_WEIGHT;
  let weight = depth > MAX_WEIGHED_DEPTH ? most + 1 : VALUE_WEIGHT;
  if (Array.isArray(value)) {
    for (let at = 0; at < value.length && weight <= most; at++) weight += weigh(value[at], most, depth + 1, heavy);
  } else {
    for (const key in value) {
      if (weight > most) break;
      weight += key.length + weigh(value[key], most, depth + 1, heavy);
    }
  }
  if (weight > most) heavy?.add(value);
  return weight;
}

function isPlain(value: unknown): value is Members {
  if (typeof value !== "object" || value === null || typeof (value as Members).toJSON === "function") return false;
  const prototype = Object.getPrototypeOf(value);
  // `parseExactly` may make its objects in another realm, which has another `Object.prototype`.
  return Array.isArray(value) || prototype === Object.prototype || (prototype && !Object.getPrototypeOf(prototype));
}
