// A response's output items, and the events that tell a stream's reader of each change to them. Pure.
import { itemIdOf } from "./ids.ts";
import type { OutputItem } from "./items.ts";

export interface ResponseEvent {
  type: string;
  [field: string]: unknown;
}

type Fields = Record<string, unknown>;

/** An item that has been added and is not done. */
export interface OpenItem {
  type: OutputItem["type"];
  /** Sends the event `response.${name}` about this item. */
  emit(name: string, fields?: Fields): void;
  close(fields: Fields): void;
}

export class ItemStream {
  /** An item is replaced and never changed, since an event that holds it may not have been sent yet. */
  readonly items: OutputItem[] = [];
  readonly responseId: string;
  /** Only a stream needs them. */
  readonly #events: ResponseEvent[] | undefined;

  constructor(responseId: string, isStreamed: boolean) {
    this.responseId = responseId;
    this.#events = isStreamed ? [] : undefined;
  }

  open(type: OutputItem["type"], fields: Fields): OpenItem {
    const output_index = this.items.length;
    const id = itemIdOf(this.responseId, type, output_index);
    const set = (name: string, changes: Fields): void => {
      // Not a spread, for the reason given at `extend`.
      const item = Object.assign({ id, type }, fields, changes) as OutputItem;
      this.items[output_index] = item;
      this.#events?.push({ type: `response.output_item.${name}`, output_index, item });
    };
    set("added", {});
    return {
      type,
      emit: (name, more) => this.#events?.push({ type: `response.${name}`, item_id: id, output_index, ...more }),
      close: (changes) => set("done", changes),
    };
  }

  /** The events since the last call. */
  take(): ResponseEvent[] {
    return this.#events?.splice(0) ?? [];
  }
}
