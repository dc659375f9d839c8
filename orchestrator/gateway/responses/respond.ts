// One response: its history from the store, its turn, and the events that its client gets.

import type { Message, MessagesRequest } from "../../../protocol/messages.ts";
import { extend } from "../../core/extend.ts";
import { MAX_BODY_BYTES } from "../../core/limits.ts";
import type { StoredFile } from "../../store/files.ts";
import { fileIdsIn, isCodeCallId, isServerResult } from "../../turn/blocks.ts";
import type { Caller } from "../../turn/caller.ts";
import { ContainerFiles } from "../containers/files.ts";
import type { DoorServices } from "../door.ts";
import { withAttachments } from "../openai/attachments.ts";
import type { OpenAiError } from "../openai/errors.ts";
import { respondWithRecall } from "../recall/respond.ts";
import { filesToCite } from "./citations.ts";
import { historyOf } from "./history.ts";
import { responseIdOf } from "./ids.ts";
import { ItemStream, type ResponseEvent } from "./item-stream.ts";
import { Output } from "./output.ts";
import { containerOf, messagesRequestOf, withUploads } from "./request.ts";
import { begun, ended, type Outcome, responseOf, type Settings } from "./response.ts";
import { containerIdOf } from "./runs.ts";
import type { ResponseRequest } from "./schema.ts";
import { itemsOf, StoredResponses } from "./stored.ts";
import { type View, viewOf } from "./tools.ts";

const OPENING = ["created", "in_progress"];

export interface Arrival {
  request: ResponseRequest;
  settings: Settings;
  bodyBytes: number;
}

export class Responder {
  readonly #services: DoorServices;
  readonly #arrival: Arrival;
  /** Once the turn has begun. */
  #outcome: Outcome | undefined;

  constructor(services: DoorServices, arrival: Arrival) {
    this.#services = services;
    this.#arrival = arrival;
  }

  /** The last event holds the whole response, which has been stored by then. Only a stream gets the others. */
  async *events(caller: Caller): AsyncGenerator<ResponseEvent> {
    const { conversations, limits } = this.#services;
    const { request, settings, bodyBytes } = this.#arrival;
    const { tenant } = caller.who;
    const stored = new StoredResponses(conversations, caller.who);
    const chain = await stored.chain(request.previous_response_id);
    const previous = chain.at(-1)?.content;
    const namedBytes = bodyBytes + (previous?.historyBytes ?? 0);
    const { items: input, addedBytes } = await stored.resolve(request.input, MAX_BODY_BYTES - namedBytes);
    const last = input.at(-1);
    // Code that is waiting may always go on.
    const isResuming = last?.type === "function_call_output" && isCodeCallId(last.call_id);
    if (request.store !== false && !isResuming) await conversations.checkRoom(tenant, bodyBytes + addedBytes);

    const scope = previous?.scope ?? caller.who.user ?? "";
    const view = viewOf(request);
    const asked = messagesRequestOf(request, view, await historyOf(itemsOf(chain), input));
    const outcome = yield* this.#turn(
      asked,
      view,
      extend(caller, { bodyBytes: namedBytes + addedBytes, quotesInputs: true }),
      scope,
    );
    if (outcome.store) await stored.add(chain, { outcome, input, settings, scope }, limits.conversationMs);
    yield this.#lifecycle(outcome.status, outcome);
  }

  /** The events that end a stream which has failed. The SDKs raise at an event that has `error`. */
  failure({ error }: OpenAiError): ResponseEvent[] {
    const code = error.type === "rate_limit_error" ? "rate_limit_exceeded" : "server_error";
    const outcome = {
      ...(this.#outcome as Outcome),
      status: "failed" as const,
      error: { code, message: error.message },
    };
    return [{ ...error, type: "error", error }, this.#lifecycle("failed", outcome)];
  }

  async *#turn(
    given: MessagesRequest,
    view: View,
    caller: Caller,
    scope: string,
  ): AsyncGenerator<ResponseEvent, Outcome> {
    const services = this.#services;
    const { request } = this.#arrival;
    const { who } = caller;
    const container = containerOf(request);
    const askedIds = container?.file_ids ?? [];
    const filesIn = (containerId: string): ContainerFiles => new ContainerFiles(services, who, containerId);
    if (container?.id) await filesIn(container.id).check();
    const asked = await withAttachments(services, given, who);
    const hasCode = await services.turns.offersCode(asked, who.tenant);
    let history: Message[] = [];
    let uploads: StoredFile[] = [];
    const amend = async (restored: MessagesRequest): Promise<MessagesRequest> => {
      history = restored.messages;
      if (!container) return restored;
      // A branch that gets a new container has no id yet, and none of the files that other branches have added.
      const files = await filesIn(container.id ?? String(restored.container ?? "")).list(askedIds);
      uploads = files.filter(({ id, downloadable }) => !downloadable || askedIds.includes(id));
      return withUploads(restored, uploads, askedIds);
    };
    // The interpreter's item names its container before any code has run.
    const takesContainer = view.code === "code_interpreter_call";

    let output!: Output;
    for await (const event of respondWithRecall(services, asked, extend(caller, { takesContainer }), {
      scope,
      amend,
    })) {
      if (event.type === "message_start") {
        this.#outcome = begun(responseIdOf(hasCode ? String(event.message.id) : undefined), request);
        output = new Output(new ItemStream(this.#outcome.id, request.stream === true), view, history);
        if (request.stream) yield* OPENING.map((name) => this.#lifecycle(name, this.#outcome as Outcome));
      }
      for (const each of await output.add(event)) yield each;
    }
    const { reply } = output;
    if (reply.content.some(isServerResult)) {
      const made = await services.files.withIds(who, fileIdsIn(reply.content));
      await filesIn(containerIdOf(reply)).add([...uploads, ...made]);
    }
    for (const each of await output.end(await services.files.withIds(who, filesToCite(history, reply)))) yield each;
    return ended(this.#outcome as Outcome, output.items, reply);
  }

  #lifecycle(name: string, outcome: Outcome): ResponseEvent {
    return { type: `response.${name}`, response: responseOf(outcome, this.#arrival.settings) };
  }
}
