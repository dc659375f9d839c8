import type { Answer } from "../../protocol/link.ts";
import type { LimitName } from "../core/limits.ts";
import type { ResultText } from "./result-text.ts";

/** A refusal, which is raised in the code as a Python exception. */
export interface Refusal {
  kind: "refusal";
  raises: Extract<Answer, { raises: unknown }>["raises"];
  message: string;
  limit?: LimitName;
}

export interface ToolReply extends ResultText {
  kind: "reply";
  bytes: number;
  failed: boolean;
}

/** After `ask` the call waits for a person, and after `needs headers` for a request. Then it passes the gate again. */
export type Verdict = Refusal | ToolReply | { kind: "for the client" } | { kind: "ask" } | { kind: "needs headers" };

export function refusal(raises: Refusal["raises"], message: string, limit?: LimitName): Refusal {
  const text = limit ? `${message} (limits.${limit}).` : message;
  return { kind: "refusal", raises, message: text.toWellFormed(), ...(limit && { limit }) };
}
