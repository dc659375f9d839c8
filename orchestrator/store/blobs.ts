// The bytes of files and of idle workspaces, under ids that we make. They are streamed in and out.
import { randomUUID } from "node:crypto";
import { mkdir } from "node:fs/promises";
import type { Chunks } from "../core/async.ts";
import { CallpenError } from "../core/errors.ts";
import { type Limits, MIB } from "../core/limits.ts";
import { Accounts } from "../core/quotas.ts";
import { type BlobStorage, deletePartials, folderStorage, memoryStorage } from "./blob-storage.ts";
import { type BlobOwner, type BlobSize, type Capacity, type Ledger, MemoryLedger, scopesOf } from "./ledger.ts";
import type { LedgerRows } from "./ledger-rows.ts";

const UNLIMITED: Capacity = { tenant: Number.POSITIVE_INFINITY, total: Number.POSITIVE_INFINITY };

export interface StoredBlob {
  id: string;
  size: number;
}

export class StorageFullError extends CallpenError {
  override readonly details = { error_code: "storage_quota_exceeded" };

  constructor(message: string) {
    super("invalid_request", `${message} Delete files to make room.`);
  }
}

/** Unlike a limit, a full disk may soon have room again. */
export class DiskFullError extends StorageFullError {
  constructor() {
    super("The gateway's disk is full.");
  }
}

interface StorageLimit {
  name: "storageMb" | "memoryStorageMb";
  mb: number;
}

export class Blobs {
  readonly #storage: BlobStorage;
  readonly #ledger: Ledger;
  readonly #limit: StorageLimit;
  readonly #accounts: Accounts;

  static inMemory({ memoryStorageMb }: Limits, accounts = new Accounts()): Blobs {
    return new Blobs(memoryStorage(), new MemoryLedger(), { name: "memoryStorageMb", mb: memoryStorageMb }, accounts);
  }

  /** Files that are not in the ledger are never deleted, so the wrong database beside a folder destroys nothing. */
  static async inFolder(
    folder: string,
    limits: Limits,
    accounts: Accounts,
    { ledger, isShared }: { ledger: LedgerRows; isShared: boolean },
  ): Promise<Blobs> {
    const storage = folderStorage(folder, { flush: isShared });
    const blobs = new Blobs(storage, ledger, { name: "storageMb", mb: limits.storageMb }, accounts);
    await mkdir(folder, { recursive: true, mode: 0o700 });
    if (isShared) return blobs;
    // Nobody else is writing, so what a killed process left need not wait for the sweep.
    await deletePartials(folder);
    for (const id of await ledger.unreferenced()) await blobs.delete(id);
    return blobs;
  }

  private constructor(storage: BlobStorage, ledger: Ledger, limit: StorageLimit, accounts: Accounts) {
    this.#storage = storage;
    this.#ledger = ledger;
    this.#limit = limit;
    this.#accounts = accounts;
  }

  /** It may use the room that idle workspaces hold, but a file evicts none of them until `makeRoomFor`. */
  async write(chunks: Chunks, owner: BlobOwner): Promise<StoredBlob> {
    const blob: BlobSize = { ...owner, id: randomUUID(), size: 0, isComplete: false };
    await this.#ledger.add(blob.id, owner.tenant);
    try {
      await this.#storage.write(blob.id, this.#countBytes(chunks, blob));
      await this.#resize({ ...blob, isComplete: true });
    } catch (error) {
      // If this fails too, the sweep finds the entry.
      await this.delete(blob.id).catch(() => {});
      throw (error as NodeJS.ErrnoException)?.code === "ENOSPC" ? new DiskFullError() : error;
    }
    if (blob.isWorkspace) await this.makeRoomFor(blob, blob.tenant);
    return { id: blob.id, size: blob.size };
  }

  /** Evicts the oldest idle workspaces until the limits hold again. Call it once nothing can refuse the blob. */
  async makeRoomFor({ id, size }: StoredBlob, tenant: string): Promise<void> {
    if (size === 0) return;
    const capacity = this.#capacityOf(tenant);
    try {
      for (const [name, scope] of scopesOf(tenant)) {
        while (await this.#ledger.holdsMoreThan(capacity[name], scope)) {
          const oldest = await this.#ledger.oldestWorkspace(scope);
          // Ask again after choosing, since another write may have evicted enough meanwhile.
          if (!oldest || oldest === id || !(await this.#ledger.holdsMoreThan(capacity[name], scope))) break;
          await this.delete(oldest);
        }
      }
    } catch {
      // The blob is stored all the same, and the next one evicts for both.
    }
  }

  /** Rejects unless the tenant could store this many bytes more. */
  async checkRoom(tenant: string, size: number): Promise<void> {
    const capacity = this.#capacityOf(tenant);
    const isTight = async ([name, scope]: [keyof Capacity, string | undefined]): Promise<boolean> =>
      Number.isFinite(capacity[name]) &&
      (size > capacity[name] || this.#ledger.holdsMoreThan(capacity[name] - size, scope));
    if (!(await Promise.all(scopesOf(tenant).map(isTight))).includes(true)) return;
    // Idle workspaces could make way, and only the ledger knows if that is enough.
    const id = await this.openTally(tenant);
    await this.#resize({ id, tenant, size, isComplete: false }).finally(() => this.#ledger.remove(id));
  }

  /** An id under which to count bytes that are kept elsewhere. `delete` ends it. */
  async openTally(tenant: string): Promise<string> {
    const id = randomUUID();
    await this.#ledger.add(id, tenant);
    return id;
  }

  /** It never refuses, since the bytes are the result of work that is done. Call `checkRoom` before that work. */
  async setTally(tally: StoredBlob, tenant: string): Promise<void> {
    await this.#ledger.resize({ ...tally, tenant, isComplete: true }, UNLIMITED);
    await this.makeRoomFor(tally, tenant);
  }

  read(id: string): Chunks {
    return this.#storage.read(id);
  }

  /** Rejects with `not_found` if it is gone, which `read` would say only in mid-stream. */
  check(id: string): Promise<void> {
    return this.#storage.check(id);
  }

  async delete(id: string): Promise<void> {
    await this.#storage.delete(id);
    await this.#ledger.remove(id);
  }

  async sweep(): Promise<void> {
    for (const id of await this.#ledger.orphans()) await this.delete(id);
  }

  async *#countBytes(chunks: Chunks, blob: BlobSize): Chunks {
    let counted = 0;
    for await (const chunk of chunks) {
      blob.size += chunk.length;
      if (blob.size - counted > this.#ledger.stepBytes) {
        await this.#resize(blob);
        counted = blob.size;
      }
      yield chunk;
    }
  }

  async #resize(blob: BlobSize): Promise<void> {
    const { name, mb } = this.#limit;
    const exceeded = await this.#ledger.resize(blob, this.#capacityOf(blob.tenant));
    if (exceeded === "tenant") throw this.#accounts.of(blob.tenant).outOfStorage();
    if (exceeded) throw new StorageFullError(`Storage is full: it holds ${mb} MiB (limits.${name}).`);
  }

  #capacityOf(tenant: string): Capacity {
    return { tenant: this.#accounts.of(tenant).storageBytes, total: this.#limit.mb * MIB };
  }
}
