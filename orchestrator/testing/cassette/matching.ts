// The forms in which requests, calls and tools are compared: masked, without the ignored fields, and normalized.
import type { RecordedTool } from "./format.ts";
import { without } from "./json.ts";
import type { Masks } from "./masks.ts";
import type { CassetteOptions } from "./options.ts";
import { everywhere, replaceAll } from "./replace.ts";
import { comparable, type RecordedRequest } from "./request.ts";
import type { Input } from "./stand-in-schema.ts";

export class Matching {
  readonly masks: Masks;
  readonly #ignored: string[][];
  readonly #normalize: ((text: string) => string) | undefined;

  constructor({ ignore = [], normalize }: CassetteOptions, masks: Masks) {
    this.masks = masks;
    this.#ignored = ignore.map((path) => path.split("."));
    for (const [first, ...rest] of [...this.#ignored])
      if (first === "tools") this.#ignored.push(["code_tools", ...rest]);
    if (typeof normalize === "object") {
      const removals = normalize.map((pattern) => ({ pattern: everywhere(pattern), by: () => "" }));
      this.#normalize = (text) => masks.outsideStandIns(text, (part) => replaceAll(part, removals));
    } else {
      this.#normalize = normalize;
    }
  }

  request(request: RecordedRequest): RecordedRequest {
    const { route, settings, messages } = comparable(request);
    const masked = this.masks.hide({ settings: this.#withoutIgnored(settings), messages });
    return { route, ...this.#normalized(masked) };
  }

  call(tool: string, input: Input): { tool: string; input: Input } {
    const kept = this.#withoutIgnored({ [tool]: input })[tool] ?? {};
    return { tool: this.masks.hide(tool), input: this.#normalized(this.masks.hide(kept)) };
  }

  hostTools(tools: RecordedTool[]): { name: string }[] {
    return this.masks
      .hide(this.#withoutIgnored({ tools }).tools ?? [])
      .map(({ name, ...definition }) => ({ name, ...this.#normalized(definition) }));
  }

  #withoutIgnored<T>(fields: T): Partial<T> {
    return this.#ignored.reduce<T>(without, fields);
  }

  /** Through JSON, which drops what is undefined, and rounds large integers as version 1 did. */
  #normalized<T>(value: T): T {
    const normalize = this.#normalize;
    const change = (_key: string, each: unknown): unknown => (typeof each === "string" ? normalize?.(each) : each);
    return JSON.parse(JSON.stringify(value), normalize && change);
  }
}
