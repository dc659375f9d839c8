import type { Stub } from "../../protocol/link.ts";
import { CallpenError } from "../core/errors.ts";
import type { Style } from "../core/style.ts";
import { aliasesOf } from "./aliases.ts";
import type { CatalogueTool } from "./define.ts";
import { plainCalling, signature } from "./signatures.ts";

export interface CatalogueOptions {
  /** A denied tool keeps its stub, so that calling it says why not, but nothing about it is shown. */
  isDenied?: ((tool: CatalogueTool) => boolean) | undefined;
  /** What the catalogue can be made again from, besides the host tools. It is stored with a run. */
  source?: string | undefined;
  style?: Style | undefined;
}

/** The tools that a run may call, as the model and the code of one style see them. */
export class Catalogue {
  readonly stubs: Stub[] = [];
  readonly hasDeferred: boolean;
  readonly source: string | undefined;
  readonly style: Style;
  readonly #options: CatalogueOptions;
  readonly #tools = new Map<string, CatalogueTool>();

  constructor(tools: readonly CatalogueTool[], options: CatalogueOptions = {}) {
    const { isDenied = () => false, source, style = "managed" } = options;
    this.#options = options;
    this.source = source;
    this.style = style;
    this.hasDeferred = tools.some((tool) => tool.deferred && !isDenied(tool));
    const aliases = aliasesOf(tools.map(({ name }) => name));
    for (const tool of tools) {
      const { name } = tool;
      if (this.#tools.has(name)) throw new CallpenError("invalid_tool", `Two tools are named "${name}".`);
      this.#tools.set(name, tool);
      const alias = aliases.get(name) as string;
      const doc = isDenied(tool) ? "" : signature(alias, tool, style);
      const plain = style === "plain" && (doc ? plainCalling(tool) : { parameters: [], returnsText: false });
      this.stubs.push({ name, alias, doc, ...(plain && { plain }) });
    }
  }

  get(name: string): CatalogueTool | undefined {
    return this.#tools.get(name);
  }

  inStyle(style: Style): Catalogue {
    return style === this.style ? this : new Catalogue([...this.#tools.values()], { ...this.#options, style });
  }

  /** The tools as the model reads them. */
  signatures(): string {
    const shown = this.stubs.filter(({ name, doc }) => doc && !this.#tools.get(name)?.deferred);
    return shown.map(({ doc }) => doc).join("\n\n");
  }
}
