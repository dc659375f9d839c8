import { eventsOfReply } from "../../../protocol/events.ts";
import type { Reply, RequestTool } from "../../../protocol/messages.ts";
import { isDeferred } from "../../turn/search/request.ts";
import { type Model, standInFault, UpstreamError } from "../../upstreams/upstream.ts";
import { nearestDiff } from "./compare.ts";
import { type Outcome, wholeExchanges } from "./exchanges.ts";
import type { Exchange } from "./format.ts";
import { without } from "./json.ts";
import { MatchQueue } from "./match-queue.ts";
import type { Matching } from "./matching.ts";
import type { Mismatches } from "./mismatches.ts";
import { type RecordedRequest, recordedRequest } from "./request.ts";
import { type Definition, toolChanges } from "./tool-changes.ts";

/** A request that was not recorded goes to `live`, and without that is a mismatch. */
export function replayingModel(
  exchanges: Exchange[],
  matching: Matching,
  mismatches: Mismatches,
  live?: Model,
): { model: Model; unused(): Exchange[] } {
  const { masks } = matching;
  const queue = new MatchQueue<RecordedRequest, Exchange>(masks);
  for (const [index, { request }] of wholeExchanges(exchanges).entries()) {
    queue.add(matching.request(request), exchanges[index] as Exchange);
  }

  /** Undefined if it is for `live` to answer. */
  function take(request: RecordedRequest): Outcome | undefined {
    // A tool's mismatch comes first, since it is the cause of any here.
    if (!mismatches.hasUntold) {
      const form = matching.request(request);
      const found = queue.take(form) ?? queue.take(asInVersion1(form));
      if (found) return masks.reveal({ reply: found.reply, answer: found.answer, failure: found.failure });
      if (live) return undefined;
      mismatches.add(differs(form));
    }
    throw standInFault(mismatches.tell());
  }

  function differs(form: RecordedRequest): string {
    if ((queue.countLike(form) ?? queue.countLike(asInVersion1(form))) === 0) {
      return "The model got the same request more often than was recorded.";
    }
    const left = queue.left.map((each) => each.form).filter(({ route }) => route === form.route);
    if (left.length === 0) return `The model got a request (${form.route}), and no more of them were recorded.`;
    const now = left.some(({ settings }) => settings.code_tools) ? form : asInVersion1(form);
    const apartFromTools = masks.outline(withoutTools(now));
    const same = left.find((each) => masks.outline(withoutTools(each)) === apartFromTools);
    const changes = same ? toolChanges(toolsOf(same), toolsOf(now), masks) : [];
    if (changes.length > 0) return ["The request has other tools.", ...changes.map(({ text }) => text)].join("\n");
    return `The model got a request that was not recorded.\n${nearestDiff(left, now)}`;
  }

  async function lookUp<T>(request: RecordedRequest, ask: (model: Model) => Promise<T>): Promise<T> {
    const found = take(request);
    if (!found) return ask(live as Model);
    if (found.failure) throw errorOf(found.failure);
    return found.answer as T;
  }

  const model: Model = {
    // The model sees a deferred tool only if the search was left to it, as the first release always did.
    hasToolSearch: exchanges.some(({ settings }) => (settings?.tools as RequestTool[] | undefined)?.some(isDeferred)),
    async *stream(request, call) {
      const found = take(recordedRequest("messages", request, call));
      if (!found) return yield* (live as Model).stream(request, call);
      const { reply, failure } = found;
      const events = reply ? [...eventsOfReply(reply as Reply)] : [];
      yield* failure ? events.filter(({ type }) => type !== "message_delta" && type !== "message_stop") : events;
      if (failure) throw errorOf(failure);
    },
    countTokens: (request, call) =>
      lookUp(recordedRequest("count_tokens", request, call), (real) => real.countTokens(request, call)),
    listModels: (query, call) =>
      lookUp({ route: "models", settings: {}, messages: [] }, (real) => real.listModels(query, call)),
    describeModel: (id, call) =>
      lookUp({ route: "model", settings: { id }, messages: [] }, (real) => real.describeModel(id, call)),
  };
  return { model, unused: () => queue.left.map(({ item }) => item) };
}

/** Version 1 did not record the client's tools that only code calls, so there they cannot be compared. */
function asInVersion1(request: RecordedRequest): RecordedRequest {
  return { ...request, settings: without(request.settings, ["code_tools"]) };
}

function withoutTools(request: RecordedRequest): RecordedRequest {
  return { ...request, settings: without(asInVersion1(request).settings, ["tools"]) };
}

function toolsOf({ settings: { tools = [], code_tools = [] } }: RecordedRequest): Definition[] {
  return [tools, code_tools].flat() as Definition[];
}

function errorOf({ status, type }: NonNullable<Exchange["failure"]>): UpstreamError {
  const message = `The upstream failed with ${status} when this was recorded.`;
  return new UpstreamError({ status, error: { type, message }, headers: { "retry-after-ms": "1" } });
}
