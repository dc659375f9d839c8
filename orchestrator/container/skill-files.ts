// Keeps a sandbox's /skills in step with a run's skills. They come from the store each time, and never from an archive.
import type { Chunks } from "../core/async.ts";
import { messageOf } from "../core/errors.ts";
import type { Limits } from "../core/limits.ts";
import { SKILLS_DIR } from "../sandbox/guest.ts";
import type { Link } from "../sandbox/link.ts";
import { keepOnlySkills, sendBytes, TransferError } from "../sandbox/transfer.ts";

export interface SkillFiles {
  name: string;
  version: string;
  /** Gives the files as a zip. */
  open(): Chunks;
}

/** Returns a notice for each skill that is missing. The run goes on without it, and the next run tries again. */
export async function placeSkills(
  link: Link,
  skills: readonly SkillFiles[],
  { diskMb }: Limits,
  signal: AbortSignal | undefined,
): Promise<string[]> {
  const notices: string[] = [];
  const explain = (failed: readonly SkillFiles[], cause: unknown): void => {
    if (!link.isOpen || signal?.aborted) throw cause;
    const isFull = cause instanceof TransferError && cause.diskFull;
    const reason = isFull ? `it holds ${diskMb} MiB (limits.diskMb)` : messageOf(cause).replace(/\.$/, "");
    for (const { name } of failed) notices.push(`The skill ${name} could not be put in ${SKILLS_DIR}: ${reason}.`);
  };
  const wanted = skills.map(({ name, version }) => ({ name, version }));
  const missing = await keepOnlySkills(link, wanted).catch((cause: unknown) => explain(skills, cause));
  for (const skill of skills.filter(({ name }) => missing?.includes(name))) {
    const { name, version, open } = skill;
    await sendBytes(link, { what: "skill", name, version }, open(), signal).catch((cause) => explain([skill], cause));
  }
  return notices;
}
