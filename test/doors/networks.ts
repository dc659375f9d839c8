// What may stand between a client and its gateway, each as a `fetch`.
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

function withHeader(init: RequestInit, name: string, value: string): RequestInit {
  const headers = new Headers(init.headers);
  headers.set(name, value);
  return { ...init, headers };
}

const withRetryKey = (init: RequestInit) => withHeader(init, "idempotency-key", randomUUID());

/** Loses the first response to every request, and sends the request again. */
export async function losingResponses(url, given: RequestInit) {
  const init = withRetryKey(given);
  await (await fetch(url, init)).arrayBuffer();
  return fetch(url, init);
}

/** Sends a request again until a whole response has come. */
export async function retrying(url, given: RequestInit) {
  const init = withRetryKey(given);
  for (;;) {
    try {
      const response = await fetch(url, init);
      return new Response((await response.text()) || null, response);
    } catch {
      await sleep(100, undefined, { signal: init.signal });
    }
  }
}

/** Sends each request to the next of these gateways. */
export function takingTurns(urls: string[]) {
  let count = 0;
  return (url, init: RequestInit) => fetch(new URL(new URL(url).pathname, urls[count++ % urls.length]), init);
}

/** Sends each request with the key that `keyNow` gives. The gateway reads this header before a Bearer token. */
export function withKey(keyNow: () => string) {
  return (url, init: RequestInit) => fetch(url, withHeader(init, "x-api-key", keyNow()));
}
