import { z } from "zod";

export const MIB = 1024 * 1024;
/** For a request's body. It is the managed service's limit. */
export const MAX_BODY_BYTES = 32 * MIB;
const SECOND = 1000;
const DAY = 86_400 * SECOND;

const positive = z.int().positive();

export const limitsSchema = z.strictObject({
  // The four clocks have the managed service's values.
  computeMs: positive.default(90 * SECOND),
  toolWaitMs: positive.default(270 * SECOND),
  idleMs: positive.default(300 * SECOND),
  lifetimeMs: positive.max(3650 * DAY).default(30 * DAY),

  /** Long enough to find someone to decide. A call that gets no decision in this time is denied. */
  approvalWaitMs: positive.default(900 * SECOND),
  /** A request ends in `pause_turn` after this long with only approvals open, before proxies give up on it. */
  approvalPauseMs: positive.default(60 * SECOND),

  /** Files count too, since the sandbox's disk is memory. Python alone needs most of the minimum. */
  memoryMb: z.int().min(64).default(2048),
  cpus: z.number().min(0.05).default(1),
  /** Threads count too. The minimum leaves a few beside the guest's own. */
  processes: z.int().min(8).default(128),
  diskMb: positive.default(1024),
  outputChars: z
    .int()
    .min(2)
    .max(16 * MIB)
    .default(30_000),
  /** The managed Files API's limit, for a file in either direction. */
  fileBytes: positive.default(500 * MIB),
  filesPerRun: positive.max(1000).default(100),
  fileLifetimeMs: positive.max(3650 * DAY).default(30 * DAY),
  /** Long enough to come back to a chat after a weekend. */
  fileLinkMs: positive.max(3650 * DAY).default(7 * DAY),
  /** From a conversation's last turn. It is as long as OpenAI keeps a response. */
  conversationMs: positive.max(3650 * DAY).default(30 * DAY),
  /** For stored files, skills, conversations and idle workspaces together: on disk, and where they are kept in memory. */
  storageMb: positive.default(10_240),
  memoryStorageMb: positive.default(1024),
  /** Far more than a model writes in one reply. */
  codeBytes: positive.max(64 * MIB).default(MIB),

  callsPerRun: positive.default(10_000),
  callsInFlight: positive.max(100_000).default(1000),
  /** Spares the systems behind the tools, and bounds the results that the host holds at once. */
  concurrentHandlers: positive.default(64),
  /** The maximum keeps an escaped result within the longest string that V8 makes. */
  callBytes: positive.max(64 * MIB).default(16 * MIB),
  /** The host keeps every input for the result's list of calls. */
  inputBytesPerRun: positive.default(128 * MIB),

  sandboxes: positive.default(256),
  queueLength: z.int().nonnegative().default(256),
  queueMs: positive.default(30 * SECOND),
  /** A replica that is silent for this long loses its containers to the others. */
  leaseMs: z
    .int()
    .min(500)
    .default(10 * SECOND),
});

export type Limits = z.output<typeof limitsSchema>;
export type LimitName = keyof Limits;

export function seconds(ms: number): string {
  return `${ms / SECOND}`;
}
