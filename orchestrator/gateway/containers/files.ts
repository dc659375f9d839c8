// Which stored files belong to a container. The notes are entries of one conversation, which lasts as long as it may.
import { CallpenError, ContainerNotFoundError } from "../../core/errors.ts";
import { nameGiver } from "../../core/file-names.ts";
import type { Identity } from "../../core/identity.ts";
import type { Entry } from "../../store/conversations.ts";
import type { StoredFile } from "../../store/files.ts";
import type { DoorServices } from "../door.ts";
import { MAX_FILES } from "./settings.ts";

/** Stored formats: fields may only be added. */
export interface ContainerNote {
  name: string;
  createdAt: number;
}
interface FileNote {
  /** Whether it was uploaded to this container. Then it is deleted with it, as is a file that code made. */
  isOwn: boolean;
  /** Its name in the sandbox, which it keeps whatever becomes of the other files. */
  name?: string;
}

export class ContainerFiles {
  readonly #services: DoorServices;
  readonly #who: Identity;
  readonly #tenant: string;
  readonly #containerId: string;
  readonly #key: string;

  constructor(services: DoorServices, who: Identity, containerId: string) {
    this.#services = services;
    this.#who = who;
    this.#tenant = who.tenant;
    this.#containerId = containerId;
    this.#key = `container:${containerId}`;
  }

  /** Rejects unless the caller has this container. */
  async check(): Promise<void> {
    if (!(await this.#services.registry.has(this.#who, this.#containerId))) throw new ContainerNotFoundError();
  }

  /** A container that the client did not make is noted when it is first needed. */
  async note(name = "auto"): Promise<Entry<ContainerNote>> {
    const { conversations, limits } = this.#services;
    const read = (): Promise<Entry<ContainerNote> | undefined> => conversations.get(this.#tenant, this.#key);
    const known = await read();
    if (known) return known;
    const content: ContainerNote = { name, createdAt: Date.now() };
    await conversations.add(this.#tenant, { id: this.#key, content, lastsMs: limits.lifetimeMs });
    return (await read()) as Entry<ContainerNote>;
  }

  /** Notes those that are new, under the names that they have. */
  async add(files: StoredFile[], { isOwn = false } = {}): Promise<void> {
    if (files.length === 0) return;
    const { conversations, limits } = this.#services;
    const common = { key: this.#key, parent: await this.note(), lastsMs: limits.lifetimeMs };
    const notes = await this.#notes();
    for (const { id, name } of files) {
      const content: FileNote = { isOwn, name };
      if (!notes.has(id)) await conversations.add(this.#tenant, { id: this.#entryId(id), content, ...common });
    }
  }

  /** Oldest first, together with the files `more` that are about to be added. Each has its name in the sandbox. */
  async list(more: string[] = []): Promise<StoredFile[]> {
    const notes = await this.#notes();
    const files = await this.#services.files.withIds(this.#who, [...notes.keys(), ...more]);
    const uploads = files.filter(({ downloadable }) => !downloadable);
    const giveName = nameGiver();
    for (const isNoted of [true, false]) {
      for (const file of uploads) {
        if (notes.has(file.id) === isNoted) file.name = giveName(notes.get(file.id)?.name ?? file.name);
      }
    }
    return files;
  }

  async get(fileId: string): Promise<StoredFile> {
    const file = await this.#services.files.present(this.#who, fileId);
    const note = await this.#noteOf(file);
    if (note) return { ...file, name: note.name ?? file.name };
    throw new CallpenError("not_found", `File ${fileId} is not in this container.`);
  }

  async remove(file: StoredFile): Promise<void> {
    const { conversations, files } = this.#services;
    if (file.downloadable || (await this.#noteOf(file))?.isOwn) await files.delete(file);
    await conversations.delete(this.#tenant, this.#entryId(file.id));
  }

  async removeAll(): Promise<void> {
    for (const file of await this.list()) await this.remove(file);
    await this.#services.conversations.delete(this.#tenant, this.#key);
  }

  async #noteOf({ id }: StoredFile): Promise<FileNote | undefined> {
    return (await this.#services.conversations.get<FileNote>(this.#tenant, this.#entryId(id)))?.content;
  }

  /** By file id. */
  async #notes(): Promise<Map<string, FileNote>> {
    const entries = await this.#services.conversations.findWhole<FileNote>(this.#tenant, this.#key, MAX_FILES);
    return new Map(entries.map(({ id, content }) => [id.slice(this.#entryId("").length), content]));
  }

  #entryId(fileId: string): string {
    return `${this.#key}:${fileId}`;
  }
}
