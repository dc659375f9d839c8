// An engine's host tools, which can be replaced while it runs.
import type { PenSettings } from "../config.ts";
import { inSteps, paced } from "../core/pace.ts";
import { checkNames } from "../gate/policy.ts";
import { Catalogue } from "../tools/catalogue.ts";
import { type CatalogueTool, hostTool, type Tool } from "../tools/define.ts";
import { Embedder } from "../tools/search/embedder.ts";
import { ToolIndex, warnOfEmbeddings } from "../tools/search/tool-index.ts";

/** @internal */
export class HostTools {
  /** A list is never changed, since catalogues and indexes are cached by it. */
  list: readonly CatalogueTool[] = [];
  /** As the default tenant's code sees them. */
  catalogue = new Catalogue([]);
  readonly embedder: Embedder | undefined;
  readonly #settings: PenSettings;
  readonly #isDenied: (tool: CatalogueTool) => boolean;
  #hasStarted = false;
  #lastChange: Promise<unknown> = Promise.resolve();

  constructor(settings: PenSettings, isDenied: (tool: CatalogueTool) => boolean) {
    const { embeddings } = settings.toolSearch;
    this.embedder = embeddings && new Embedder(embeddings, settings.logger);
    this.#settings = settings;
    this.#isDenied = isDenied;
  }

  /** Resolves to warnings about the policy. Rejects, and changes nothing, if they clash with each other or with it. */
  replace(tools: readonly Tool[]): Promise<string[]> {
    const given = [...tools];
    const change = this.#lastChange.then(() => this.#replace(given));
    this.#lastChange = change.catch(() => {});
    return change;
  }

  /** From now until `close`, deferred tools are embedded in the background. */
  start(): void {
    this.#hasStarted = true;
    this.#embed();
  }

  close(): void {
    this.embedder?.close();
  }

  async #replace(tools: Tool[]): Promise<string[]> {
    const { style, policy } = this.#settings;
    const { embedder } = this;
    const list: CatalogueTool[] = [];
    for (const tool of tools) list.push(await paced(() => hostTool(tool)));
    const catalogue = await paced(() => new Catalogue(list, { isDenied: this.#isDenied, style, embedder }));
    await inSteps(catalogue.writeStubs());
    const warnings = checkNames(policy, catalogue.stubs);
    // Deferred tools are sure to be searched, and the first search should not be slow.
    if (list.some(({ deferred }) => deferred)) await ToolIndex.of(list).words();
    this.list = list;
    this.catalogue = catalogue;
    if (this.#hasStarted) this.#embed();
    return warnings;
  }

  #embed(): void {
    const { embedder, list } = this;
    if (!embedder || !list.some(({ deferred }) => deferred)) return;
    ToolIndex.of(list)
      .vectors(embedder)
      .catch((error: unknown) => warnOfEmbeddings(embedder, error));
  }
}
