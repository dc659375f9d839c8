// A request for a response as a Messages request. Pure.
import type { Message, MessagesRequest } from "../../../protocol/messages.ts";
import type { StoredFile } from "../../store/files.ts";
import { blocksOf } from "../../turn/blocks.ts";
import { uploadAs } from "../../turn/uploads.ts";
import { JSON_OBJECT_PROMPT, outputFieldsOf, withoutNulls } from "../openai/options.ts";
import type { History } from "./history.ts";
import type { ResponseRequest } from "./schema.ts";
import { toolFieldsOf, type View } from "./tools.ts";

export function messagesRequestOf(request: ResponseRequest, view: View, history: History): MessagesRequest {
  const { model, stream, temperature, top_p, instructions } = request;
  const format = request.text?.format;
  const system = [instructions, ...history.system, format?.type === "json_object" && JSON_OBJECT_PROMPT];
  const user = request.safety_identifier ?? request.user;
  return {
    model,
    messages: history.messages,
    ...withoutNulls({
      stream,
      temperature,
      top_p,
      max_tokens: request.max_output_tokens,
      system: system.filter(Boolean).join("\n\n") || undefined,
      metadata: user ? { user_id: user } : undefined,
      container: containerOf(request)?.id,
      ...toolFieldsOf(request, view),
    }),
    ...outputFieldsOf(request.reasoning?.effort, format?.type === "json_schema" ? format.schema : undefined),
  };
}

/** The code interpreter's container: one that the client names, or else the files for one that callpen chooses. */
export function containerOf({
  tools,
}: ResponseRequest): { id?: string; file_ids?: string[] | null | undefined } | undefined {
  return tools?.find((tool) => tool.type === "code_interpreter")?.container;
}

/** A container's files belong to no message. They join the first, so that the model's history grows only at its end. */
export function withUploads(request: MessagesRequest, files: StoredFile[], askedIds: string[]): MessagesRequest {
  const names = new Map(files.map(({ id, name }) => [id, name]));
  // The turn says what has become of a file that was asked for and is not there.
  const uploads = [...new Set([...names.keys(), ...askedIds])].map((id) => uploadAs(id, names.get(id)));
  if (uploads.length === 0) return request;
  const first = request.messages.find(({ role }) => role === "user");
  const withFiles = (message: Message): Message => ({ ...message, content: [...blocksOf(message), ...uploads] });
  return {
    ...request,
    messages: request.messages.map((message) => (message === first ? withFiles(message) : message)),
  };
}
