// A response's id and its items' ids share one stem, so an item that comes back says which response it is from. Pure.
import { newId } from "../../core/ids.ts";
import type { Item } from "./items.ts";

/** Marks a stem that is not a turn's. Base58 has no zero. */
const NO_TURN = "0";
const STEM = /^[a-z]+_(01[a-zA-Z\d]{22})(\d{0,9})$/;

const PREFIXES: Record<Item["type"], string> = {
  message: "msg",
  reasoning: "rs",
  function_call: "fc",
  function_call_output: "fco",
  program: "cm",
  program_output: "cmo",
  code_interpreter_call: "ci",
};

/** A turn's message has the same id in each retry, and so has its response. Without a turn, the id is the upstream's. */
export function responseIdOf(turnMessageId: string | undefined): string {
  return turnMessageId?.replace(/^msg/, "resp") ?? newId("resp", NO_TURN);
}

/** `position` counts a response's output, and then its input. */
export function itemIdOf(responseId: string, type: Item["type"], position: number): string {
  return responseId.replace(/^resp/, PREFIXES[type]) + position;
}

export interface Origin {
  responseId: string;
  position: number;
  messageId: string | undefined;
}

/** Undefined for an id that is not ours. */
export function originOf(id: string | null | undefined): Origin | undefined {
  const [, stem, position] = STEM.exec(id ?? "") ?? [];
  if (!stem) return undefined;
  const messageId = stem.startsWith(`01${NO_TURN}`) ? undefined : `msg_${stem}`;
  return { responseId: `resp_${stem}`, position: Number(position), messageId };
}
