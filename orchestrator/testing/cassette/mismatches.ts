import { CallpenError } from "../../core/errors.ts";

/** One changed loop can cause thousands of mismatches, and the first few are enough to explain them. */
const MAX_KEPT = 3;

/**
 * Where a replay left its cassette. An error in a tool only becomes text in the sandbox, so each is kept here until the
 * next request to the model, and the end of the replay, can fail with it.
 */
export class Mismatches {
  readonly #heading: string;
  readonly #all: string[] = [];
  readonly #untold: string[] = [];

  constructor(path: string) {
    this.#heading = `The replay does not match the cassette ${path}. If the change is intended, record it again.`;
  }

  get hasUntold(): boolean {
    return this.#untold.length > 0;
  }

  get isEmpty(): boolean {
    return this.#all.length === 0;
  }

  /** A function is called only if its description is kept, since a diff is costly. */
  add(description: string | (() => string)): void {
    if (this.#untold.length >= MAX_KEPT) return;
    const text = typeof description === "string" ? description : description();
    this.#untold.push(text);
    if (this.#all.length < MAX_KEPT) this.#all.push(text);
  }

  /** Describes the mismatches that have come since this was last called. */
  tell(): string {
    return [this.#heading, ...this.#untold.splice(0)].join("\n\n");
  }

  throwIfAny(): void {
    if (!this.isEmpty) throw new CallpenError("invalid_request", [this.#heading, ...this.#all].join("\n\n"));
  }
}
