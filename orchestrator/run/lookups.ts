import { type Answer, type GuestCall, type LookupRequest, lookupRequest } from "../../protocol/link.ts";
import { messageOf } from "../core/errors.ts";
import { stringifyPaced } from "../core/paced-json.ts";
import type { Catalogue } from "../tools/catalogue.ts";
import { lookUp } from "../tools/search/lookup.ts";

/**
 * The code's open questions to its catalogue. They travel as calls, but reach no tool and show only what the code may
 * call, so they pass no gate and leave no record. They are answered one at a time, on the run's compute clock.
 */
export class Lookups {
  readonly #open = new Map<number, LookupRequest>();
  readonly #onAnswer: (answer: Answer, bytes: number) => void;
  #isBusy = false;

  constructor(onAnswer: (answer: Answer, bytes: number) => void) {
    this.#onAnswer = onAnswer;
  }

  get size(): number {
    return this.#open.size;
  }

  /** Throws if the guest breaks the protocol. Only a small input passes, so these need no budget of bytes. */
  add({ id, input }: GuestCall): void {
    const asked = lookupRequest.safeParse(input).data;
    if (!asked) throw new Error("a malformed lookup");
    this.#open.set(id, asked);
  }

  cancel(id: number): void {
    this.#open.delete(id);
  }

  cancelAll(): void {
    this.#open.clear();
  }

  async answerNext(catalogue: Catalogue): Promise<void> {
    const [next] = this.#open;
    if (!next || this.#isBusy) return;
    const [id, input] = next;
    this.#isBusy = true;
    const answer = await answerTo(id, input, catalogue);
    this.#isBusy = false;
    if (this.#open.delete(id)) this.#onAnswer(answer, "text" in answer ? answer.text.length : 0);
    else await this.answerNext(catalogue);
  }
}

async function answerTo(id: number, input: LookupRequest, catalogue: Catalogue): Promise<Answer> {
  try {
    return { id, text: await stringifyPaced(await lookUp(catalogue, input)) };
  } catch (error) {
    return { id, raises: "RuntimeError", message: `The search failed: ${messageOf(error)}` };
  }
}
