// Ties a run to the sandbox that it runs in, and to the workspace that hears of its files.
import type { Overseer } from "../gate/overseer.ts";
import { Run } from "../run/run.ts";
import type { RunSnapshot } from "../run/snapshot.ts";
import type { HeldSandbox } from "./held-sandbox.ts";
import { deliverOutputs } from "./outputs.ts";
import type { ContainerOptions, RunSettings } from "./types.ts";
import type { Workspace } from "./workspace.ts";

interface Surroundings extends Pick<ContainerOptions, "limits" | "logger"> {
  sandbox: HeldSandbox;
  workspace: Workspace;
  overseer: Overseer;
}

export function makeRun(
  snapshot: RunSnapshot,
  { catalogue, onOutput, onFile }: RunSettings,
  { sandbox, workspace, overseer, limits, logger }: Surroundings,
): Run {
  return new Run(snapshot, {
    link: sandbox.link,
    guestRevision: sandbox.guestRevision,
    catalogue,
    overseer,
    limits,
    logger,
    onOutput,
    ranOutOfMemory: () => sandbox.ranOutOfMemory(),
    deliver:
      onFile &&
      (async (files) => {
        const undelivered = await deliverOutputs(sandbox, files, onFile, limits);
        const { hasOversizedFile, sentences } = undelivered;
        // The result of such a command is a bare error code, so the next run names the file.
        if (snapshot.kind === "bash" && hasOversizedFile) workspace.addNotice(sentences.join(" "));
        return undelivered;
      }),
  });
}
