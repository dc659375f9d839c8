// A disk and two databases that can fail. Each `fail` returns the function that ends the fault.
import { execFileSync, spawnSync } from "node:child_process";
import { statfsSync } from "node:fs";
import { join } from "node:path";
import Libsql from "libsql";
import { onTestFinished } from "vitest";
import { tempFolder } from "../support/child.ts";
import { query, startPostgres } from "../support/postgres.ts";

const DISK_SIZE = "size=2g";

/** A tmpfs, so it needs root. It fills by shrinking to what it holds. */
export function smallDisk() {
  const folder = tempFolder();
  execFileSync("mount", ["-t", "tmpfs", "-o", DISK_SIZE, "tmpfs", folder]);
  onTestFinished(() => void execFileSync("umount", ["--lazy", folder]));
  const resize = (size: string) => spawnSync("mount", ["-o", `remount,${size}`, folder]).status === 0;
  return {
    folder,
    fail(roomBytes: number) {
      // The kernel refuses a size that a write has passed meanwhile.
      for (let tries = 0; tries < 20; tries++) {
        const { blocks, bfree, bsize } = statfsSync(folder);
        if (resize(`size=${(blocks - bfree) * bsize + roomBytes}`)) return () => resize(DISK_SIZE);
      }
      throw new Error(`${folder} could not be resized.`);
    },
  };
}

export interface TestDatabase {
  url?: string;
  query(text: string): Promise<Record<string, unknown>[]>;
  fail(): Promise<() => unknown>;
}

/** It fails by another process's write lock. No connection stays open, so a gateway recovers the log by itself. */
export function sqliteIn(dataDir: string): TestDatabase {
  function connect() {
    const database = new Libsql(join(dataDir, "callpen.db"));
    database.exec("pragma busy_timeout = 30000");
    return database;
  }
  return {
    async query(text) {
      const database = connect();
      const rows = database.prepare(text).all();
      database.close();
      return rows;
    },
    async fail() {
      const database = connect();
      database.exec("begin immediate");
      return () => {
        database.exec("rollback");
        database.close();
      };
    },
  };
}

/** It fails by stopping. */
export async function ownPostgres(): Promise<TestDatabase> {
  const postgres = await startPostgres();
  onTestFinished(() => postgres.close());
  const url = await postgres.newDatabase();
  return { url, query: (text) => query(url, text), fail: () => postgres.stop().then(() => postgres.start) };
}
