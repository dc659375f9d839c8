import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { z } from "zod";
import { penSchema } from "../../config.ts";
import { CallpenError, parseOrThrow } from "../../core/errors.ts";
import type { Tool } from "../../tools/define.ts";
import { NO_MODEL, Upstream } from "../../upstreams/upstream.ts";
import { fingerprint } from "./compare.ts";
import { addingTo } from "./exchanges.ts";
import { checkWritable, readRecording, writeRecording } from "./file.ts";
import { type Exchange, FORMAT, type RecordedCall, type Recording, VERSION } from "./format.ts";
import { Masks } from "./masks.ts";
import { Matching } from "./matching.ts";
import { Mismatches } from "./mismatches.ts";
import { type CassetteOptions, optionFields } from "./options.ts";
import { recordingModel } from "./record-model.ts";
import { definitionOf, recordingTools } from "./record-tools.ts";
import { replayingModel } from "./replay-model.ts";
import { CallReplay } from "./replay-tools.ts";
import { stillValid } from "./still-valid.ts";
import { type ToolChange, toolChanges } from "./tool-changes.ts";

const SHOWN_UNUSED = 5;
const EMPTY: Recording = { format: FORMAT, version: VERSION, tools: [], exchanges: [], calls: [] };

/** Give `upstream` and `tools` to `createPen`. */
export interface Cassette {
  readonly upstream: Upstream;
  readonly tools: Tool[];
  /** A recording is written now. A replay rejects if anything differed from the cassette, or was left unused. */
  close(): Promise<void>;
}

const recordOptions = z.strictObject({
  ...optionFields({ isRecording: true }),
  upstream: penSchema.shape.upstream,
  tools: penSchema.shape.tools,
  onlyNew: z.boolean().optional(),
});

const replayOptions = z.strictObject({
  ...optionFields({ isRecording: false }),
  tools: penSchema.shape.tools.unwrap().optional(),
});

/** Wraps a real upstream and real tools, and keeps their traffic for `replayCassette`. */
export async function recordCassette(
  path: string,
  live: CassetteOptions & {
    upstream?: Upstream | undefined;
    tools?: readonly Tool[] | undefined;
    /** Replays what the cassette has, and adds the rest to it. */
    onlyNew?: boolean | undefined;
  },
): Promise<Cassette> {
  const { upstream, tools, onlyNew, ...options } = parseOrThrow(recordOptions, live, "invalid_option");
  const file = resolve(path);
  await checkWritable(file);
  const stored = onlyNew && existsSync(file) ? await readRecording(path) : EMPTY;
  const lacking = stored.masked?.find((name) => !options.mask?.[name]);
  if (lacking) {
    const risk = "so what is added could give its value away";
    throw new CallpenError("invalid_option", `mask: it lacks ${lacking}, which the cassette ${path} has, ${risk}.`);
  }
  const { matching, recording, mismatches, changesTo } = open(path, stored, options);
  const valid = stillValid(recording, changesTo(tools));
  const { calls } = valid;
  const exchanges: Exchange[] = [];
  const add = addingTo(exchanges);
  for (const { request, outcome } of valid.exchanges) add(request, outcome);
  const earlier = new Set([...exchanges, ...calls]);

  const model = recordingModel(upstream ? Upstream.modelOf(upstream) : NO_MODEL, add, matching.masks);
  const replies = replayingModel(exchanges, matching, mismatches, model);
  const answers = new CallReplay(calls, matching, mismatches);
  const unused = (): (Exchange | RecordedCall)[] => [...replies.unused(), ...answers.unused];
  const usable = unused().length;
  return {
    upstream: new Upstream(replies.model),
    tools: recordingTools(tools, calls, answers),
    async close() {
      const added = [...exchanges, ...calls].filter((each) => !earlier.has(each));
      const left = new Set(unused());
      for (const each of earlier) each.optional = left.has(each) || undefined;
      const now = matching.masks.hideIn({ ...EMPTY, tools: tools.map(definitionOf), exchanges, calls });
      // A start that failed, or a key that was refused, must not cost the cassette that is there.
      const hasWorked = added.length > 0 ? added.some((each) => !("failure" in each)) : left.size < usable;
      if (hasWorked && fingerprint(now) !== fingerprint(stored)) await writeRecording(file, now);
      mismatches.throwIfAny();
    },
  };
}

/** An upstream and tools that answer from the cassette, with no network and no handlers. */
export async function replayCassette(
  path: string,
  options: CassetteOptions & {
    /** Today's host tools. They are never run: the replay is refused if they differ from the recorded ones. */
    tools?: readonly Tool[] | undefined;
  } = {},
): Promise<Cassette> {
  const { tools, ...others } = parseOrThrow(replayOptions, options, "invalid_option");
  const { matching, recording, mismatches, changesTo } = open(path, await readRecording(path), others);
  const changes = tools ? changesTo(tools) : [];
  if (changes.length > 0)
    mismatches.add(["The host tools have changed.", ...changes.map(({ text }) => text)].join("\n"));
  mismatches.throwIfAny();

  const replies = replayingModel(recording.exchanges, matching, mismatches);
  const answers = new CallReplay(recording.calls, matching, mismatches);
  return {
    upstream: new Upstream(replies.model),
    tools: recording.tools.map((tool) => answers.toolOf(tool)),
    async close() {
      const unused = [...replies.unused(), ...answers.unused].filter(({ optional }) => !optional);
      if (mismatches.isEmpty && unused.length > 0) {
        const shown = unused
          .slice(0, SHOWN_UNUSED)
          .map((each) => ("tool" in each ? `a call to ${each.tool}` : `exchange ${recording.exchanges.indexOf(each)}`));
        const more = unused.length > SHOWN_UNUSED ? `, and ${unused.length - SHOWN_UNUSED} more` : "";
        mismatches.add(`Recorded and never asked for: ${shown.join(", ")}${more}.`);
      }
      mismatches.throwIfAny();
    },
  };
}

function open(path: string, stored: Recording, options: CassetteOptions) {
  const masks = new Masks(options.mask, stored);
  const matching = new Matching(options, masks);
  // It may have been written before there was a mask.
  const recording = masks.hideIn(stored);
  const changesTo = (tools: readonly Tool[]): ToolChange[] =>
    toolChanges(matching.hostTools(recording.tools), matching.hostTools(tools.map(definitionOf)), masks);
  return { matching, recording, mismatches: new Mismatches(path), changesTo };
}
