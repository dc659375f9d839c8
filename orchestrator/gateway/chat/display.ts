// What a person is shown of the work, as Markdown, and how that is kept from the model when it comes back. Pure.
import type { Block, ServerResult } from "../../../protocol/messages.ts";
import { isObject } from "../../core/json.ts";
import type { StoredFile } from "../../store/files.ts";
import { fenced } from "../../turn/plain/fences.ts";
import { isShownInline } from "../send-file.ts";

/** Enough to follow the work. The model reads all of it. */
const MAX_SHOWN_OUTPUT_CHARS = 2000;

export const APPROVAL_WAIT = "Waiting for approval of a tool call.";
export const APPROVAL_OVER = "The wait for approval is over.";

const HEADINGS = new Map([
  ["code_execution", "Running Python:"],
  ["bash_code_execution", "Running a command:"],
]);

const LINK_LINE = /^!?\[(?:\\.|[^\\\]\n]){0,600}\]\(\S{0,2000}\/download\?token=[\w-]+\)[ \t\r]*$/gm;
const LINK_TOKEN = /(?<=\/download)\?token=link_[\w-]{43}/g;
const REPLY_MARK = /^\[\/\/\]: # \((msg_\w+)\)$/gm;
/** How front ends that keep reasoning in a message's text put it there. */
const REASONING_TAGS = [
  { open: "<think>", close: "</think>" },
  { open: '<details type="reasoning"', close: "</details>" },
];

export function headingOf({ name }: Block): string {
  return HEADINGS.get(String(name)) ?? "Using the editor:";
}

export function sourceOf({ input }: Block): string {
  const { code, command, path } = isObject(input) ? input : {};
  if (typeof code === "string") return fenced("python", code);
  return typeof command === "string" && !path
    ? fenced("bash", command)
    : fenced("json", clipped(JSON.stringify(input)));
}

/** It ends in a line that Markdown hides. A client that sends it back says by that which reply it has. */
export function outputOf({ content }: ServerResult, messageId: string): string {
  const { stdout, stderr, error_code: error } = content;
  const output = [stdout, stderr, error].filter(Boolean).map((text) => clipped(String(text).trimEnd()));
  return `${output.length > 0 ? `Output:\n\n${fenced("text", output.join("\n"))}` : "Done."}\n\n[//]: # (${messageId})`;
}

export function replyIdIn(reasoning: string): string | undefined {
  return [...reasoning.matchAll(REPLY_MARK)].at(-1)?.[1];
}

/** Code chose the name, so nothing in it may act as Markdown. */
export function linkLine({ name, mimeType }: StoredFile, url: string): string {
  const label = name.replace(/\s/g, " ").replace(/[\\[\]()<>`*_!&$~|]/g, "\\$&");
  return `${isShownInline(mimeType) ? "!" : ""}[${label}](${url})`;
}

/** The model's own words in an assistant's message. */
export function withoutDisplay(text: string): string {
  const words = REASONING_TAGS.reduce(withoutSpans, text).replace(LINK_LINE, "");
  return words === text ? text : words.trim();
}

/** A front end quotes the chat when it asks for a title, and a token must reach neither the model nor the audit log. */
export function withoutTokens(text: string): string {
  return text.includes("?token=link_") ? text.replace(LINK_TOKEN, "") : text;
}

/** A tag after an odd number of backticks is in Markdown code, where it is the model's own word. */
function withoutSpans(text: string, { open, close }: { open: string; close: string }): string {
  let kept = "";
  let backticks = 0;
  for (let from = 0; ; ) {
    const start = text.indexOf(open, from);
    const end = start < 0 ? -1 : text.indexOf(close, start);
    if (end < 0) return kept + text.slice(from);
    const next = end + close.length;
    backticks += backticksIn(text, from, start);
    const keptTo = backticks % 2 === 1 ? next : start;
    backticks += backticksIn(text, start, keptTo);
    kept += text.slice(from, keptTo);
    from = next;
  }
}

function backticksIn(text: string, from: number, to: number): number {
  let count = 0;
  for (let at = from; at < to; at++) if (text[at] === "`") count++;
  return count;
}

function clipped(text: string): string {
  return text.length > MAX_SHOWN_OUTPUT_CHARS ? `${text.slice(0, MAX_SHOWN_OUTPUT_CHARS).toWellFormed()}…` : text;
}
