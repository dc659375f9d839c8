import { Fold } from "../../../protocol/events.ts";
import type { Block } from "../../../protocol/messages.ts";
import { mapBlocks } from "../../upstreams/thinking.ts";
import { type Model, UpstreamError } from "../../upstreams/upstream.ts";
import type { AddExchange, Outcome } from "./exchanges.ts";
import type { Masks } from "./masks.ts";
import { type RecordedRequest, recordedRequest } from "./request.ts";

/** The same model, which hands what it is asked and answers to `add`. Headers never get there. */
export function recordingModel(model: Model, add: AddExchange, masks: Masks): Model {
  /** A failure is recorded without its message, in which servers quote the key that they refused. */
  function addFailure(asked: RecordedRequest, error: unknown, reply?: Outcome["reply"]): void {
    if (!(error instanceof UpstreamError)) return;
    add(asked, { reply, failure: { status: error.failure.status, type: error.failure.error.type } });
  }

  async function lookUp<T extends Record<string, unknown>>(asked: RecordedRequest, ask: () => Promise<T>): Promise<T> {
    try {
      const answer = await ask();
      add(asked, { answer });
      return answer;
    } catch (error) {
      addFailure(asked, error);
      throw error;
    }
  }

  /** Thinking that was replayed with a stand-in in it no longer fits its signature. */
  const unlessMasked = (block: Block): Block | [] =>
    block.type === "thinking" && masks.standInsIn(block.thinking).length > 0 ? [] : block;

  return {
    providerOf: (name) => model.providerOf?.(name),
    async *stream(request, call) {
      const asked = recordedRequest("messages", request, call);
      const fold = new Fold();
      let begun = false;
      try {
        for await (const event of model.stream(mapBlocks(request, unlessMasked), call)) {
          fold.add(event);
          begun = true;
          if (event.type === "message_stop") add(asked, { reply: fold.reply });
          yield event;
        }
      } catch (error) {
        if (!fold.isComplete) addFailure(asked, error, begun ? fold.reply : undefined);
        throw error;
      }
      if (fold.isComplete || call.signal.aborted) return;
      add(asked, { reply: begun ? fold.reply : undefined, failure: { status: 502, type: "api_error" } });
    },
    countTokens: (request, call) =>
      lookUp(recordedRequest("count_tokens", request, call), () => model.countTokens(request, call)),
    listModels: (query, call) =>
      lookUp({ route: "models", settings: {}, messages: [] }, () => model.listModels(query, call)),
    describeModel: (id, call) =>
      lookUp({ route: "model", settings: { id }, messages: [] }, () => model.describeModel(id, call)),
  };
}
