import { createReadStream } from "node:fs";
import { createInterface } from "node:readline";
import { pipeline } from "node:stream/promises";
import { CallpenError } from "../../core/errors.ts";
import { explaining } from "../../core/user-files.ts";
import { type Head, type Verification, verifyChain } from "../../store/audit-chain.ts";
import { type FolderFlags, withStore } from "./open-store.ts";

/** About a second's work, so a small log is checked in silence. */
const RECORDS_PER_NOTICE = 50_000;

export function exportAudit(flags: FolderFlags & { after?: string }): Promise<number> {
  const after = Number(flags.after ?? 0);
  if (!Number.isSafeInteger(after)) throw new CallpenError("invalid_option", "--after: must be a record's number.");
  return withStore(flags, async ({ audit }) => {
    async function* lines(): AsyncGenerator<string> {
      for await (const line of audit.lines(after)) yield `${line}\n`;
    }
    await pipeline(lines, process.stdout, { end: false }).catch((error: NodeJS.ErrnoException) => {
      if (error.code !== "EPIPE") throw error;
    });
    return 0;
  });
}

export async function verifyAudit(flags: FolderFlags & { file?: string; head?: string }): Promise<number> {
  const anchor = flags.head === undefined ? undefined : parseHead(flags.head);
  if (flags.file && (flags.dataDir ?? flags.config)) {
    console.error("callpen: warning: only --file is checked, and not the data folder of --data-dir or --config.");
  }
  const { head, fault } = await (flags.file
    ? verifyFile(flags.file, anchor)
    : withStore(flags, ({ audit }) => verifyChain(withProgress(audit.lines()), anchor)));
  console.log(fault ?? `The chain holds over ${head.seq} records. Its head is ${head.seq}:${head.hash}`);
  return fault ? 1 : 0;
}

function parseHead(given: string): Head {
  const [, seq, hash] = /^(\d+):([\da-f]{64})$/.exec(given.trim()) ?? [];
  if (!hash)
    throw new CallpenError("invalid_option", "--head: must be NUMBER:HASH, as an earlier `audit verify` printed it.");
  return { seq: Number(seq), hash };
}

function verifyFile(path: string, anchor: Head | undefined): Promise<Verification> {
  async function* lines(): AsyncGenerator<string> {
    // `trim` also takes off a byte-order mark.
    for await (const line of createInterface({ input: createReadStream(path) })) if (line.trim()) yield line.trim();
  }
  return explaining(`Cannot read ${path}`, () => verifyChain(withProgress(lines()), anchor));
}

async function* withProgress(lines: AsyncIterable<string>): AsyncGenerator<string> {
  let count = 0;
  for await (const line of lines) {
    yield line;
    if (++count % RECORDS_PER_NOTICE === 0) console.error(`callpen: checked ${count} records`);
  }
}
