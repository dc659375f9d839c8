// Changed copies of JSON values. Pure.
import { parseExactly } from "../../../protocol/exact-json.ts";
import { isObject } from "../../core/json.ts";

/** A copy that is equal to what is read back from a file. */
export function asStored<T>(value: T): T {
  return parseExactly(JSON.stringify(value)) as T;
}

/** Changes every string, key and number. A number stays one if it is still written as one. */
export function mapText<T>(value: T, change: (text: string) => string): T {
  const map = (each: unknown): unknown => {
    if (typeof each === "string") return change(each);
    if (Array.isArray(each)) return each.map(map);
    if (typeof each === "number" || isExactInteger(each)) {
      const text = change(JSON.stringify(each));
      return /^-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?$/.test(text) ? (parseExactly(`[${text}]`) as unknown[])[0] : text;
    }
    if (!isObject(each)) return each;
    return Object.fromEntries(Object.entries(each).map(([key, member]) => [change(key), map(member)]));
  };
  return map(value) as T;
}

/** What `parseExactly` makes of an integer past 2**53. */
function isExactInteger(value: unknown): boolean {
  return isObject(value) && Object.getPrototypeOf(value) === null && "rawJSON" in value;
}

/**
 * Leaves out the field at the end of `path`, which passes through lists, and in which `*` is any key. An object on the way
 * that is then empty goes too, since without that field it may not be there at all.
 */
export function without<T>(value: T, path: readonly string[]): T {
  if (Array.isArray(value)) return value.map((each) => without(each, path)) as T;
  if (!isObject(value)) return value;
  const [first, ...rest] = path;
  const entries = Object.entries(value).flatMap(([key, member]) => {
    if (first !== key && first !== "*") return [[key, member]];
    const left = rest.length > 0 ? without(member, rest) : {};
    return isObject(left) && Object.keys(left).length === 0 ? [] : [[key, left]];
  });
  return Object.fromEntries(entries);
}
