// A stored exchange holds only what its request adds to an earlier one. This writes that form, and reads it.
import { fingerprint } from "./compare.ts";
import type { Exchange } from "./format.ts";
import { asStored } from "./json.ts";
import type { RecordedRequest } from "./request.ts";

export type Outcome = Omit<Exchange, keyof RecordedRequest | "continues">;
export type AddExchange = (request: RecordedRequest, outcome: Outcome) => void;

export function addingTo(exchanges: Exchange[]): AddExchange {
  /** By the digest of a whole history: the exchange that had it, and the digest of its settings. */
  const earlier = new Map<string, { index: number; settings: string }>();

  return ({ route, settings, messages }, outcome) => {
    let history = "";
    let parent: { index: number; settings: string; length: number } | undefined;
    for (const [at, message] of messages.entries()) {
      history = fingerprint([history, message]);
      const found = earlier.get(history);
      if (found) parent = { ...found, length: at + 1 };
    }
    const own = { index: exchanges.length, settings: fingerprint(settings) };
    earlier.set(history, own);
    exchanges.push({
      route,
      continues: parent?.index,
      settings: parent?.settings === own.settings ? undefined : settings,
      messages: messages.slice(parent?.length),
      ...asStored(outcome),
    });
  };
}

export function wholeExchanges(exchanges: readonly Exchange[]): { request: RecordedRequest; outcome: Outcome }[] {
  const requests: RecordedRequest[] = [];
  return exchanges.map(({ route, continues = -1, settings, messages, ...outcome }) => {
    const parent = requests[continues];
    const request = {
      route,
      settings: settings ?? parent?.settings ?? {},
      messages: [...(parent?.messages ?? []), ...messages],
    };
    requests.push(request);
    return { request, outcome };
  });
}
