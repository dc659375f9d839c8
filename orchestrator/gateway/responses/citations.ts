// The files that code has made are cited on the message that ends the model's answer. Pure.
import type { Message, Reply } from "../../../protocol/messages.ts";
import { blocksOf, fileIdsIn, isToolUse } from "../../turn/blocks.ts";

export interface CitedFile {
  id: string;
  name: string;
}

/** None in a pause. Those files are cited once the answer is whole. */
export function filesToCite(history: Message[], { content }: Reply): string[] {
  if (content.some(isToolUse)) return [];
  const answered = history.findLastIndex(
    (message) => message.role === "assistant" && !blocksOf(message).some(isToolUse),
  );
  return fileIdsIn(
    history
      .slice(answered + 1)
      .flatMap(blocksOf)
      .concat(content),
  );
}

/** It spans the file's name if the text has that, and is empty at the text's end if not. */
export function citationOf(containerId: string, { id, name }: CitedFile, text: string): object {
  const at = text.indexOf(name);
  const [start_index, end_index] = at < 0 ? [text.length, text.length] : [at, at + name.length];
  const file = { container_id: containerId, file_id: id, filename: name };
  return { type: "container_file_citation", ...file, start_index, end_index };
}
