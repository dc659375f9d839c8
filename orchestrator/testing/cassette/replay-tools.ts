import { abortable } from "../../core/async.ts";
import { asHandlerResult } from "../../gate/result-text.ts";
import type { Tool, ToolContext } from "../../tools/define.ts";
import { fingerprint, nearestDiff } from "./compare.ts";
import type { RecordedCall, RecordedTool } from "./format.ts";
import { MatchQueue } from "./match-queue.ts";
import type { Matching } from "./matching.ts";
import type { Mismatches } from "./mismatches.ts";
import { type Input, standInSchema } from "./stand-in-schema.ts";

type CallQueue = MatchQueue<ReturnType<Matching["call"]>, RecordedCall>;

/** The recorded calls of the host tools, which answer today's. */
export class CallReplay {
  readonly #matching: Matching;
  readonly #mismatches: Mismatches;
  readonly #calls: CallQueue;
  readonly #refusals: CallQueue;
  readonly #exactRefusals = new Map<string, RecordedCall>();

  constructor(calls: readonly RecordedCall[], matching: Matching, mismatches: Mismatches) {
    this.#matching = matching;
    this.#mismatches = mismatches;
    this.#calls = new MatchQueue(matching.masks);
    this.#refusals = new MatchQueue(matching.masks);
    for (const call of calls) {
      const isRefused = call.outcome === "refused";
      (isRefused ? this.#refusals : this.#calls).add(matching.call(call.tool, call.input), call);
      if (isRefused) this.#exactRefusals.set(fingerprint([call.tool, call.input]), call);
    }
  }

  /** Whether a call that was cancelled got as far as its handler is a matter of timing, so those never count. */
  get unused(): RecordedCall[] {
    return this.#calls.left.map(({ item }) => item).filter(({ outcome }) => outcome !== "unanswered");
  }

  /** A tool with no handler, which answers only what was recorded. */
  toolOf(recorded: RecordedTool): Tool {
    const { name, input: shown, ...definition } = this.#matching.masks.reveal(recorded);
    return {
      ...definition,
      name,
      input: standInSchema(shown, (value) => {
        const fault = this.refusalOf(name, value);
        return fault === undefined ? { value } : { fault };
      }),
      run: (input, context) => this.answer(name, input, context) ?? this.#fail(() => this.#differs(name, input)),
    };
  }

  /** What the tool's schema had against this input. */
  refusalOf(name: string, input: Input): string | undefined {
    if (this.#exactRefusals.size === 0) return undefined;
    const { masks } = this.#matching;
    const form = this.#matching.call(name, input);
    // The fault may lie in what is not compared, and then a good call looks just like the refused one.
    const refused =
      this.#exactRefusals.get(fingerprint(masks.hide([name, input]))) ??
      (this.#calls.countLike(form) === undefined ? this.#refusals.take(form, { keep: true }) : undefined);
    return masks.reveal(refused?.text);
  }

  /** Undefined if no such call is left. */
  answer(name: string, input: Input, { signal }: ToolContext): Promise<unknown> | undefined {
    const call = this.#calls.take(this.#matching.call(name, input));
    if (!call) return undefined;
    if (call.outcome === "unanswered") return abortable(new Promise(() => {}), signal);
    const text = this.#matching.masks.reveal(call.text ?? "");
    if (call.outcome === "failed") return Promise.reject(new Error(text));
    return Promise.resolve(asHandlerResult({ text, encoding: call.encoding }));
  }

  /** A real handler must not act on a stand-in as if it were the value. */
  refuseStandIns(name: string, input: Input): void {
    const [standIn] = this.#matching.masks.standInsIn(input);
    if (standIn) this.#fail(() => `A new call to ${name} cannot be made, since it has ${standIn} for a masked value.`);
  }

  #fail(describe: () => string): never {
    this.#mismatches.add(describe);
    throw new Error("This call is not in the cassette.");
  }

  #differs(name: string, input: Input): string {
    const form = this.#matching.call(name, input);
    const left = this.#calls.left.filter((each) => each.form.tool === form.tool).map((each) => each.form.input);
    if (left.length === 0 || this.#calls.countLike(form) === 0) {
      return `The code called ${name} more often than was recorded, with ${JSON.stringify(form.input).slice(0, 400)}.`;
    }
    return `The code called ${name} with an input that was not recorded.\n${nearestDiff(left, form.input)}`;
  }
}
