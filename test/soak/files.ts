// What the Files API must hold: each file that a client was told of and has not deleted, and nothing else.
import { toFile } from "@anthropic-ai/sdk";
import { expect } from "vitest";
import type { Clients } from "./clients.ts";
import { contentOf, type Draw, type PlannedFile } from "./plan.ts";
import type { Tally } from "./tally.ts";

export class StoredFiles {
  readonly #clients: Clients;
  readonly #tally: Tally;
  readonly #byId = new Map<string, PlannedFile>();
  /** By name: how many more copies there may be, from writes that were stored though their answers were lost. */
  readonly #spare = new Map<string, number>();

  constructor(clients: Clients, tally: Tally) {
    this.#clients = clients;
    this.#tally = tally;
  }

  async upload(file: PlannedFile, draw: Draw): Promise<string> {
    let attempts = 0;
    const { id } = await this.#clients.send(draw, async (client) => {
      if (attempts++ > 0) this.mayBeListed(file);
      return client.beta.files.upload({ file: await toFile(contentOf(file), file.name) });
    });
    this.#byId.set(id, file);
    this.#tally.add("file: uploaded");
    return id;
  }

  mayBeListed({ name }: PlannedFile): void {
    this.#spare.set(name, (this.#spare.get(name) ?? 0) + 1);
  }

  /** Checks a run's output, and deletes one in four. */
  async receive(id: string, file: PlannedFile, draw: Draw): Promise<void> {
    await this.#compare(id, file, draw);
    this.#tally.add("file: handed over");
    if (draw(4) > 0) return void this.#byId.set(id, file);
    let attempts = 0;
    await this.#clients.send(draw, async (client) => {
      const isRetry = attempts++ > 0;
      await client.beta.files.delete(id).catch((error) => (isRetry && error.status === 404) || Promise.reject(error));
    });
    this.#tally.add("file: deleted");
  }

  async check(draw: Draw): Promise<void> {
    const listed = await this.#clients.send(draw, async (client) => {
      const all = [];
      for await (const file of client.beta.files.list({ limit: 1000 })) all.push(file);
      return all;
    });
    const missing = new Set(this.#byId.keys());
    for (const { id, filename, downloadable } of listed) {
      if (missing.delete(id)) {
        if (downloadable) await this.#compare(id, this.#byId.get(id), draw);
        continue;
      }
      expect(this.#spare.get(filename) ?? 0, `${filename} is stored once too often`).toBeGreaterThan(0);
      this.#spare.set(filename, this.#spare.get(filename) - 1);
      this.#tally.add("file: stored, though its answer was lost");
    }
    expect([...missing], "Files that are gone").toEqual([]);
  }

  async #compare(id: string, file: PlannedFile, draw: Draw): Promise<void> {
    const bytes = await this.#clients.send(draw, async (client) =>
      (await client.beta.files.download(id)).arrayBuffer(),
    );
    expect(contentOf(file).equals(Buffer.from(bytes)), `The bytes of ${file.name}`).toBe(true);
  }
}
