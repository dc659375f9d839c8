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

/** A long description or a large output drowns the first line, which says what a tool does. So that is also scored alone. */
export interface WordIndex {
  whole: Postings;
  summary: Postings;
}

interface Postings {
  /** By stem: the places of the tools that have it, and how often each does. */
  postings: Map<string, { places: number[]; counts: number[] }>;
  /** By place: the tool's number of words. */
  lengths: number[];
  totalLength: number;
}

/** It yields after each tool. */
export function* indexWords(tools: readonly Searchable[]): Generator<void, WordIndex> {
  const empty = (): Postings => ({ postings: new Map(), lengths: [], totalLength: 0 });
  const index: WordIndex = { whole: empty(), summary: empty() };
  const stems = new Map<string, string>();
  for (const { name, area = "", description, input, output } of tools) {
    const counts = new Map<string, number>();
    const add = (text: string, weight: number): void => {
      for (const word of wordsOf(text.slice(0, MAX_CHARS))) {
        if (!stems.has(word)) stems.set(word, stemOf(word));
        const stem = stems.get(word) as string;
        counts.set(stem, (counts.get(stem) ?? 0) + weight);
      }
    };
    const [firstLine = ""] = description.split("\n", 1);
    add(`${name} ${firstLine}`, WEIGHTS.description);
    addTool(index.summary, counts);
    add(name, WEIGHTS.name - WEIGHTS.description);
    add(`${area} ${description.slice(firstLine.length)}`, WEIGHTS.description);
    add([...fieldsOf(input.schema), ...fieldsOf(output)].join(" "), WEIGHTS.field);
    addTool(index.whole, counts);
    yield;
  }
  return index;
}

function addTool(index: Postings, counts: Map<string, number>): void {
  let length = 0;
  for (const [stem, count] of counts) {
    const posting = index.postings.get(stem) ?? { places: [], counts: [] };
    index.postings.set(stem, posting);
    posting.places.push(index.lengths.length);
    posting.counts.push(count);
    length += count;
  }
  index.lengths.push(length);
  index.totalLength += length;
}

/** A score for each tool, one index after another. They are scored as one collection. */
export function scoreByWords(indexes: WordIndex[], query: string, stopWords: readonly string[]): Float64Array {
  const scoreOf = (part: keyof WordIndex): Float64Array =>
    bm25(
      indexes.map((index) => index[part]),
      query,
      stopWords,
    );
  const ofSummary = scoreOf("summary");
  return scoreOf("whole").map((score, place) => score + (ofSummary[place] as number));
}

function bm25(indexes: Postings[], query: string, stopWords: readonly string[]): Float64Array {
  const sum = (of: (index: Postings) => number): number => indexes.reduce((total, index) => total + of(index), 0);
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
