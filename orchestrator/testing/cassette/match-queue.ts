import { fingerprint } from "./compare.ts";
import type { Masks } from "./masks.ts";

/** Recorded items, each under the form in which it is compared. A replay takes each once, in the order of recording. */
export class MatchQueue<Form, Item> {
  readonly #masks: Masks;
  readonly #byOutline = new Map<string, { form: Form; item: Item; standIns: string[] }[]>();

  constructor(masks: Masks) {
    this.#masks = masks;
  }

  add(form: Form, item: Item): void {
    const key = this.#keyOf(form);
    if (!this.#byOutline.has(key)) this.#byOutline.set(key, []);
    this.#byOutline.get(key)?.push({ form, item, standIns: this.#masks.standInsIn(form) });
  }

  /** With `keep`, the item stays for the next to ask. */
  take(form: Form, { keep = false } = {}): Item | undefined {
    const entries = this.#byOutline.get(this.#keyOf(form)) ?? [];
    const today = this.#masks.standInsIn(form);
    const index = entries.findIndex(({ standIns }) => this.#masks.align(today, standIns));
    if (index < 0) return undefined;
    return (keep ? entries[index] : entries.splice(index, 1)[0])?.item;
  }

  /** Undefined if there never were any. */
  countLike(form: Form): number | undefined {
    return this.#byOutline.get(this.#keyOf(form))?.length;
  }

  get left(): { form: Form; item: Item }[] {
    return [...this.#byOutline.values()].flat();
  }

  #keyOf(form: Form): string {
    return fingerprint(this.#masks.outline(form));
  }
}
