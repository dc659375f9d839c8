// What a search reads of a tool, and how a text is cut into words. Pure.
import { stemmer } from "stemmer";
import { isObject } from "../../core/json.ts";

/** The fields of a schema are read from the top down, as far as this. The deep ones say little about the tool. */
const MAX_SCHEMA_PARTS = 500;
const HOLD_SCHEMAS = ["items", "anyOf", "oneOf", "allOf", "additionalProperties"];
const HOLD_NAMED_SCHEMAS = ["properties", "$defs", "definitions"];
/** Chinese and Japanese have no spaces, so each of their characters counts as a word. */
const WORD =
  /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]|(?:(?![\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}])\p{L})+|\p{N}+/gu;
/** No word of a language is longer, and the stemmer's time grows faster than a word's length. */
const MAX_STEMMED_CHARS = 40;

export interface Searchable {
  name: string;
  description: string;
  area?: string | undefined;
  input: { schema: object };
  output?: object | undefined;
}

/** The names and descriptions of a schema's fields. */
export function fieldsOf(schema: object | undefined): string[] {
  const texts: string[] = [];
  // The list grows as it is read.
  const parts: unknown[] = [schema];
  const add = (part: unknown): boolean => parts.length < MAX_SCHEMA_PARTS && parts.push(part) > 0;
  for (const part of parts) {
    if (!isObject(part)) continue;
    if (typeof part.description === "string") texts.push(part.description);
    for (const key of HOLD_SCHEMAS) if (part[key]) (Array.isArray(part[key]) ? part[key] : [part[key]]).every(add);
    for (const key of HOLD_NAMED_SCHEMAS) {
      const named = part[key];
      if (!isObject(named)) continue;
      for (const name in named) {
        if (!add(named[name])) break;
        if (key === "properties") texts.push(name);
      }
    }
  }
  return texts;
}

/** `listOpenPRs` and `list_open_prs` have the same words. Case and accents are dropped. */
export function wordsOf(text: string): string[] {
  const spaced = text
    .normalize("NFKD")
    .replace(/[\u0300-\u036f]/g, "")
    .replace(/(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})/g, " ");
  return spaced.toLowerCase().match(WORD) ?? [];
}

export function stemOf(word: string): string {
  return word.length > MAX_STEMMED_CHARS ? word : stemmer(word);
}
