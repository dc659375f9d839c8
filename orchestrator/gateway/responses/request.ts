// A request for a response as a Messages request. Pure.
import type { Block, Message, MessagesRequest } from "../../../protocol/messages.ts";
import { blocksOf } from "../../turn/blocks.ts";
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
      container: containerOf(request).id,
      ...toolFieldsOf(request, view),
    }),
    ...outputFieldsOf(request.reasoning?.effort, format?.type === "json_schema" ? format.schema : undefined),
  };
}

/** The code interpreter's container: one that the client names, or else the files for one that callpen chooses. */
export function containerOf({ tools }: ResponseRequest): { id?: string; file_ids?: string[] | null | undefined } {
  return tools?.find((tool) => tool.type === "code_interpreter")?.container ?? {};
}

/** A container's files belong to no message. They join the first, so that the model's history grows only at its end. */
export function withUploads(request: MessagesRequest, fileIds: string[]): MessagesRequest {
  if (fileIds.length === 0) return request;
  const uploads = [...new Set(fileIds)].map((file_id): Block => ({ type: "container_upload", file_id }));
  const first = request.messages.find(({ role }) => role === "user");
  const withFiles = (message: Message): Message => ({ ...message, content: [...blocksOf(message), ...uploads] });
  return {
    ...request,
    messages: request.messages.map((message) => (message === first ? withFiles(message) : message)),
  };
}
