// Finds the tools that fit a query: by its words and, with an embedder, by its meaning too.
import { abortable } from "../../core/async.ts";
import { after } from "../../core/clock.ts";
import { rootMessageOf } from "../../core/errors.ts";
import { seconds } from "../../core/limits.ts";
import { inSteps, paced } from "../../core/pace.ts";
import { type Embedder, similarity } from "./embedder.ts";
import { type Searchable, wordsOf } from "./text.ts";
import { indexWords, scoreByWords, type WordIndex } from "./word-index.ts";

/** The managed service's limit. */
export const MAX_QUERY_CHARS = 500;
/** About as much as small embedding models read. */
const MAX_EMBEDDED_CHARS = 1000;
/** A large catalogue takes minutes to embed. That goes on in the background, and a search does not wait for it. */
const VECTORS_WAIT_MS = 5000;
/** Meaning ranks better than words do, and words decide between tools that mean nearly the same. */
const SHARE_OF_MEANING = 0.8;
/** Every tool is similar to a query in some degree. One that shares no word with it must be among the first few. */
const MOST_BY_MEANING_ALONE = 20;

/** One list of tools, which is read when it is first searched. */
export class ToolIndex<Tool extends Searchable> {
  static readonly #made = new WeakMap<readonly Searchable[], ToolIndex<Searchable>>();
  readonly tools: readonly Tool[];
  #words: Promise<WordIndex> | undefined;
  #vectors: Promise<Float32Array[]> | undefined;

  /** The same list gives the same index, so all catalogues share that of the host tools. It must not change. */
  static of<Tool extends Searchable>(tools: readonly Tool[]): ToolIndex<Tool> {
    if (!ToolIndex.#made.has(tools)) ToolIndex.#made.set(tools, new ToolIndex(tools));
    return ToolIndex.#made.get(tools) as ToolIndex<Tool>;
  }

  private constructor(tools: readonly Tool[]) {
    this.tools = tools;
  }

  words(): Promise<WordIndex> {
    this.#words ??= inSteps(indexWords(this.tools));
    return this.#words;
  }

  /** After a failure, the next call tries again. */
  vectors(embedder: Embedder): Promise<Float32Array[]> {
    this.#vectors ??= embedder.embed(this.tools.map(textToEmbed)).catch((error: unknown) => {
      this.#vectors = undefined;
      throw error;
    });
    return this.#vectors;
  }
}

export interface SearchOptions<Tool> {
  embedder?: Embedder | undefined;
  isFindable?: ((tool: Tool) => boolean) | undefined;
}

/** The best first. Tools that score the same keep their order. */
export async function searchTools<Tool extends Searchable>(
  lists: (readonly Tool[])[],
  query: string,
  { embedder, isFindable = () => true }: SearchOptions<Tool> = {},
): Promise<Tool[]> {
  const indexes = lists.map((tools) => ToolIndex.of(tools));
  const words = await Promise.all(indexes.map((index) => index.words()));
  const { eng: stopWords } = await import("stopword");
  const byMeaning = embedder && query.trim() ? await scoreByMeaning(indexes, query, embedder) : undefined;
  return paced(() => {
    const byWords = scoreByWords(words, query, stopWords);
    const found: { tool: Tool; words: number; meaning: number; score: number }[] = [];
    for (const [list, tools] of lists.entries()) {
      for (const [place, tool] of tools.entries()) {
        const scores = { words: byWords[list]?.[place] ?? 0, meaning: byMeaning?.[list]?.[place] ?? 0 };
        if ((scores.words > 0 || scores.meaning > 0) && isFindable(tool)) found.push({ tool, ...scores, score: 0 });
      }
    }
    // The two kinds of score have no common unit, so each is taken as a share of its best.
    const best = (kind: "words" | "meaning"): number =>
      found.reduce((most, each) => Math.max(most, each[kind]), 0) || 1;
    const [bestWords, bestMeaning, name] = [best("words"), best("meaning"), query.trim()];
    for (const each of found) {
      const score = ((1 - SHARE_OF_MEANING) * each.words) / bestWords + (SHARE_OF_MEANING * each.meaning) / bestMeaning;
      each.score = score + Number(each.tool.name === name);
    }
    return found
      .sort((one, other) => other.score - one.score)
      .filter((each, rank) => each.words > 0 || rank < MOST_BY_MEANING_ALONE)
      .map(({ tool }) => tool);
  });
}

/** Undefined, with a warning in the log, if the endpoint fails or is slow. */
async function scoreByMeaning(
  indexes: ToolIndex<Searchable>[],
  query: string,
  embedder: Embedder,
): Promise<number[][] | undefined> {
  const late = new AbortController();
  const timer = after(VECTORS_WAIT_MS, () => late.abort(new Error(`not ready in ${seconds(VECTORS_WAIT_MS)} s`)));
  try {
    const all = Promise.all([embedder.embed([query]), ...indexes.map((index) => index.vectors(embedder))]);
    const [[asked], ...lists] = await abortable(all, late.signal);
    return await paced(() => lists.map((vectors) => vectors.map((each) => similarity(each, asked as Float32Array))));
  } catch (error) {
    warnOfEmbeddings(embedder, error);
    return undefined;
  } finally {
    timer.cancel();
  }
}

export function warnOfEmbeddings({ logger, isClosed }: Embedder, error: unknown): void {
  if (!isClosed)
    logger.warn({}, `toolSearch.embeddings: ${rootMessageOf(error)}. Until it answers, searches go by words.`);
}

function textToEmbed({ name, area, description }: Searchable): string {
  const heading = wordsOf(`${area ?? ""} ${name}`.slice(0, MAX_EMBEDDED_CHARS)).join(" ");
  return `${heading}: ${description}`.slice(0, MAX_EMBEDDED_CHARS);
}
