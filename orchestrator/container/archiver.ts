import type { Logger } from "../core/logger.ts";
import type { Mutex } from "./mutex.ts";
import type { SandboxSlot } from "./sandbox-slot.ts";
import type { Workspace } from "./workspace.ts";

/** While the disk is full or away, an idle container keeps its sandbox for this many more idle times. */
const RETRIES = 2;

interface Parts {
  id: string;
  slot: SandboxSlot;
  workspace: Workspace;
  mutex: Mutex;
  logger: Logger;
}

/** Stores a container's files and gives up its sandbox, unless a failure to store them is worth waiting out. */
export class Archiver {
  readonly #parts: Parts;
  #failures = 0;

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  resetRetries(): void {
    this.#failures = 0;
  }

  /** The arguments are those of `Container.hibernate`. */
  async archive(why: string, canWait: boolean): Promise<void> {
    const { id, slot, workspace, mutex, logger } = this.#parts;
    const { sandbox } = slot;
    const { acquired, release } = mutex.request();
    await acquired;
    if (sandbox && sandbox === slot.sandbox) {
      const { link } = sandbox;
      const failure = await workspace.archive(link);
      // A link that drops is made again, or else the sandbox is reported as lost.
      const triesAgain = failure?.mayPass && (!link.isOpen || (canWait && this.#failures++ < RETRIES));
      if (failure) {
        const fate = triesAgain ? "are not stored yet" : "could not be kept";
        logger.warn({ container: id }, `an idle container's files ${fate}`);
      }
      if (!triesAgain) this.#giveUpSandbox(why, failure?.reason);
    }
    release();
  }

  #giveUpSandbox(why: string, failure: string | undefined): void {
    const { slot, workspace } = this.#parts;
    if (failure) workspace.noteLoss();
    const files = failure ? `are gone, and its files could not be kept: ${failure}` : "are gone; files are kept.";
    workspace.addNotice(`${why} Variables ${files}`);
    slot.destroy();
  }
}
