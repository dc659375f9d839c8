/** How often each kind of thing happened. */
export class Tally {
  readonly #counts = new Map<string, number>();

  add(kind: string, count = 1): void {
    this.#counts.set(kind, this.of(kind) + count);
  }

  of(kind: string): number {
    return this.#counts.get(kind) ?? 0;
  }

  toString(): string {
    const kinds = [...this.#counts.keys()].sort();
    return kinds.map((kind) => `${`${this.of(kind)}`.padStart(8)}  ${kind}`).join("\n");
  }
}
