// What a run that records only what is new can still use of the cassette. Pure.
import { aliasesOf } from "../../tools/aliases.ts";
import { fingerprint } from "./compare.ts";
import { wholeExchanges } from "./exchanges.ts";
import type { Recording } from "./format.ts";
import type { ToolChange } from "./tool-changes.ts";

/** Leaves out the calls to host tools that have changed, the replies that name them, and failures that no retry mended. */
export function stillValid({ exchanges, calls }: Recording, changes: readonly ToolChange[]) {
  const changed = changes.flatMap(({ was }) => was ?? []);
  const names = new Set([...changed, ...aliasesOf(changed).values()]);
  const namesChanged = (content: unknown): boolean =>
    JSON.stringify(content)
      .split(/\\.|\W/)
      .some((word) => names.has(word));

  const whole = wholeExchanges(exchanges).filter(({ outcome }) => !namesChanged(outcome.reply?.content ?? []));
  const answered = new Set(whole.filter(({ outcome }) => !outcome.failure).map(({ request }) => fingerprint(request)));
  return {
    exchanges: whole.filter(({ request, outcome }) => !outcome.failure || answered.has(fingerprint(request))),
    calls: calls.filter(({ tool }) => !names.has(tool)).map((call) => ({ ...call })),
  };
}
