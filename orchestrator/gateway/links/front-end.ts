// Asks a chat front end, or the proxy before it, whose browser has sent these cookies. Nothing is kept, so a sign-out
// counts at once, and any replica can answer.
import { rootMessageOf } from "../../core/errors.ts";
import { directFetch } from "../../core/outbound.ts";
import { Refusal } from "../errors.ts";
import { nameAt } from "../oidc/claims.ts";

const TIMEOUT_MS = 5000;

let direct: Promise<typeof fetch> | undefined;

export async function signedInUser(cookie: string, userUrl: string, userField = "id"): Promise<string> {
  const response = await ask(userUrl, cookie).catch((cause: unknown) => {
    throw unavailable(`did not answer: ${rootMessageOf(cause)}`);
  });
  const { ok, status } = response;
  // Some send a stranger on to their sign-in page.
  if (status === 401 || status === 403 || (status >= 300 && status < 400))
    throw new Refusal(401, `Sign in to the chat, and open this link again. The front end answered ${status}.`);
  if (!ok) throw unavailable(`answered ${status}`);
  const user = nameAt(parsed(response.text), userField);
  if (user) return user;
  throw new Refusal(
    401,
    `Sign in to the chat. The front end names no user in \`${userField}\` (fileLinks.*.userField).`,
  );
}

async function ask(url: string, cookie: string): Promise<{ ok: boolean; status: number; text: string }> {
  direct ??= directFetch();
  const fetch = await direct;
  const response = await fetch(url, {
    headers: { cookie, accept: "application/json" },
    // The cookies must go nowhere else.
    redirect: "manual",
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  return { ok: response.ok, status: response.status, text: await response.text() };
}

function parsed(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    // Not the parser's message, which quotes the answer.
    throw unavailable("did not answer with JSON");
  }
}

function unavailable(fault: string): Refusal {
  return new Refusal(502, `The front end (fileLinks.*.userUrl) ${fault}.`);
}
