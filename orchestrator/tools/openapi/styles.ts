// A value as each of OpenAPI's styles writes it. Pure.
import { isObject } from "../../core/json.ts";

export interface Styled {
  name: string;
  style: string;
  explode: boolean;
  allowReserved: boolean;
}

export type Pair = [name: string, value: string];
type Encode = (text: string) => string;

const DELIMITERS = new Map(Object.entries({ spaceDelimited: " ", pipeDelimited: "|", tabDelimited: "\t" }));
export const STYLES = ["simple", "label", "matrix", "form", "deepObject", ...DELIMITERS.keys()];

/** A name is written again for each value under it. */
const MAX_NAME_CHARS = 1000;

export const asItIs: Encode = (text) => text;

export const percentEncoded: Encode = (text) =>
  encodeURIComponent(text).replace(/[!'()*]/g, (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`);

/** Even so, `#`, `&`, `=` and `+` are encoded, since they would end the value or change it. */
const keepingReserved: Encode = (text) =>
  text.replace(/%(?![\dA-Fa-f]{2})|[^\w.~:/?@!$'()*,;%-]+/g, (other) => percentEncoded(other));

/** For a path or a header. */
export function textIn(styled: Styled, value: unknown, encode: Encode): string {
  const { style, explode } = styled;
  if (style === "matrix") {
    return pairsIn(styled, value, encode)
      .map(([name, text]) => (text === "" ? `;${name}` : `;${name}=${text}`))
      .join("");
  }
  const members =
    explode && isObject(value)
      ? entriesOf(value).map(([key, member]) => `${encode(key)}=${encode(scalar(member))}`)
      : flatten(value).map(encode);
  if (style === "label") return `.${members.join(explode ? "." : ",")}`;
  return members.join(delimiterOf(style, encode));
}

/** For a query, a cookie or a form. */
export function pairsIn({ name, style, explode, allowReserved }: Styled, value: unknown, encode: Encode): Pair[] {
  const encodeValue = allowReserved && encode === percentEncoded ? keepingReserved : encode;
  const pair = ([key, member]: [string, unknown]): Pair => [encode(checkedName(key)), encodeValue(scalar(member))];
  if (style === "deepObject") return deepEntries(name, value).map(pair);
  if (explode) {
    const entries: [string, unknown][] = isObject(value) ? entriesOf(value) : [[name, value]];
    return entries.flatMap(([key, member]) => itemsOf(member).map((item) => pair([key, item])));
  }
  const members = flatten(value).map(encodeValue);
  return members.length === 0 ? [] : [[encode(checkedName(name)), members.join(delimiterOf(style, encode))]];
}

export function checkedName(name: string): string {
  if (name.length > MAX_NAME_CHARS) throw new Error(`A field's name may have ${MAX_NAME_CHARS} characters.`);
  return name;
}

/** No style has a way to write null, so it counts as left out. */
export function itemsOf(value: unknown): unknown[] {
  return (Array.isArray(value) ? value : [value]).filter((item) => item != null);
}

export function entriesOf(value: object): [string, unknown][] {
  return Object.entries(value).filter(([, member]) => member != null);
}

/** The styles do not say how to write what is nested deeper, and JSON loses nothing. */
export function scalar(value: unknown): string {
  return typeof value === "string" ? value : JSON.stringify(value);
}

function flatten(value: unknown): string[] {
  return (isObject(value) ? entriesOf(value).flat() : itemsOf(value)).map(scalar);
}

function delimiterOf(style: string, encode: Encode): string {
  const delimiter = DELIMITERS.get(style);
  return delimiter ? encode(delimiter) : ",";
}

/** The standard stops at `a[b]`. Services that go deeper read `a[b][0]`. */
function deepEntries(name: string, value: unknown): [string, unknown][] {
  if (typeof value !== "object" || value === null) return [[name, value]];
  return entriesOf(value).flatMap(([key, member]) => deepEntries(checkedName(`${name}[${key}]`), member));
}
