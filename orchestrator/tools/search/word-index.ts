// Ranks tools by the words that they share with a query, with BM25. Pure.
import { fieldsOf, type Searchable, stemOf, wordsOf } from "./text.ts";

/** A word in a tool's name says more than one in its description, and one in a field says less. */
const WEIGHTS = { name: 3, description: 1, field: 0.5 };
/** A stop word, such as "the" or "get", finds no tool. It only orders those that the query's other words have found. */
const STOP_WORD_WEIGHT = 0.1;
// BM25's usual constants.
const SATURATION = 1.2;
const LENGTH_EFFECT = 0.75;
/** Of each part of a tool. It keeps one step of indexing short. */
const MAX_CHARS = 8000;

export interface WordIndex {
  /** By stem: the places of the tools that have it, and how often each does. */
  postings: Map<string, { places: number[]; counts: number[] }>;
  /** By place: the tool's number of words. */
  lengths: number[];
  totalLength: number;
}

/** It yields after each tool. */
export function* indexWords(tools: readonly Searchable[]): Generator<void, WordIndex> {
  const index: WordIndex = { postings: new Map(), lengths: [], totalLength: 0 };
  const stems = new Map<string, string>();
  for (const [place, { name, area = "", description, input, output }] of tools.entries()) {
    const counts = new Map<string, number>();
    let length = 0;
    const add = (text: string, weight: number): void => {
      for (const word of wordsOf(text.slice(0, MAX_CHARS))) {
        if (!stems.has(word)) stems.set(word, stemOf(word));
        const stem = stems.get(word) as string;
        counts.set(stem, (counts.get(stem) ?? 0) + weight);
        length += weight;
      }
    };
    add(name, WEIGHTS.name);
    add(`${area} ${description}`, WEIGHTS.description);
    add([...fieldsOf(input.schema), ...fieldsOf(output)].join(" "), WEIGHTS.field);
    for (const [stem, count] of counts) {
      const posting = index.postings.get(stem) ?? { places: [], counts: [] };
      index.postings.set(stem, posting);
      posting.places.push(place);
      posting.counts.push(count);
    }
    index.lengths.push(length);
    index.totalLength += length;
    yield;
  }
  return index;
}

/** A score for each tool, one index after another. They are scored as one collection. */
export function scoreByWords(indexes: WordIndex[], query: string, stopWords: readonly string[]): Float64Array {
  const sum = (of: (index: WordIndex) => number): number => indexes.reduce((total, index) => total + of(index), 0);
  const size = sum(({ lengths }) => lengths.length);
  const meanLength = sum(({ totalLength }) => totalLength) / size;
  const words = wordsOf(query);
  const telling = words.filter((word) => !stopWords.includes(word));
  const mainStems = new Set((telling.length > 0 ? telling : words).map(stemOf));
  const stems = new Set([...mainStems, ...words.map(stemOf)]);
  const all = new Float64Array(size);
  let start = 0;
  for (const { postings, lengths } of indexes) {
    const scores = all.subarray(start);
    start += lengths.length;
    for (const stem of stems) {
      const having = sum((index) => index.postings.get(stem)?.places.length ?? 0);
      const rarity = Math.log(1 + (size - having + 0.5) / (having + 0.5));
      const isMain = mainStems.has(stem);
      const weight = isMain ? rarity : rarity * STOP_WORD_WEIGHT;
      const { places = [], counts = [] } = postings.get(stem) ?? {};
      for (let at = 0; at < places.length; at++) {
        const place = places[at] as number;
        if (!isMain && scores[place] === 0) continue;
        const count = counts[at] as number;
        const damping = SATURATION * (1 + LENGTH_EFFECT * ((lengths[place] as number) / meanLength - 1));
        scores[place] = (scores[place] as number) + (weight * count) / (count + damping);
      }
    }
  }
  return all;
}
