import type { MessagesRequest, RequestTool, StreamEvent } from "../../protocol/messages.ts";
import { CallpenError } from "../core/errors.ts";
import type { Logger } from "../core/logger.ts";

export interface ModelCall {
  signal: AbortSignal;
  /** The client's `anthropic-*` headers that are meant for the model's server. */
  headers: Record<string, string>;
  /** Retries must not stack, so this is set only once the client can no longer retry. */
  mayRetry: boolean;
  logger: Logger;
  /** Whether callpen wrote part of the prompt, which may then change though the client changed nothing. */
  isRewritten?: boolean | undefined;
  /** The tools of the client's request. Cassettes compare them, since some reach the model only as signatures. */
  clientTools?: RequestTool[];
  /** The operator's fields for this model, in its server's own terms. */
  extraBody?: Record<string, unknown> | undefined;
}

export interface ModelPage {
  data: Record<string, unknown>[];
  [field: string]: unknown;
}

/** A model that knows ordinary tool use, in the terms of the Messages API. Failures are `UpstreamError`s. */
export interface Model {
  /** Whether requests without code leave tool search to it, whatever `toolSearch.passThrough` says. */
  hasToolSearch?: boolean;
  /** Whose API serves a model, by its name in OpenTelemetry's conventions. A stand-in has none. */
  providerOf?(model: string): string | undefined;
  stream(request: MessagesRequest, call: ModelCall): AsyncIterable<StreamEvent>;
  countTokens(request: MessagesRequest, call: ModelCall): Promise<{ input_tokens: number }>;
  listModels(query: Record<string, string>, call: ModelCall): Promise<ModelPage>;
  describeModel(id: string, call: ModelCall): Promise<Record<string, unknown>>;
}

/** A model for a pen. It is opaque: get one from `anthropicUpstream`, `openaiUpstream` or `scriptedUpstream`. */
export class Upstream {
  readonly #model: Model;

  /** @internal */
  constructor(model: Model) {
    this.#model = model;
  }

  /** @internal */
  static modelOf(upstream: Upstream): Model {
    return upstream.#model;
  }
}

export interface UpstreamFailure {
  status: number;
  /** The `error` object of the API's envelope. */
  error: { type: string; message: string; [field: string]: unknown };
  /** Advice on retrying, which the client gets as it came. */
  headers?: Record<string, string>;
}

export class UpstreamError extends CallpenError {
  readonly failure: UpstreamFailure;

  constructor(failure: UpstreamFailure, options?: ErrorOptions) {
    super("upstream_failed", failure.error.message, options);
    this.failure = failure;
  }
}

/** For a server that could not be reached or made no sense. */
export function badGateway(message: string, cause?: unknown): UpstreamError {
  return new UpstreamError({ status: 502, error: { type: "api_error", message } }, { cause });
}

/** For a stand-in that cannot answer. A 400, so that no SDK retries and the test's author reads the message. */
export function standInFault(message: string): UpstreamError {
  return new UpstreamError({ status: 400, error: { type: "invalid_request_error", message } });
}

function noUpstream(): never {
  throw new CallpenError(
    "invalid_option",
    "There is no model. Give createPen an `upstream`, or callpen serve `--upstream`.",
  );
}

export const NO_MODEL: Model = {
  stream: noUpstream,
  countTokens: noUpstream,
  listModels: noUpstream,
  describeModel: noUpstream,
};

/** Passes each call to the upstream of that moment, which a reload may have replaced. */
export function modelThatFollows(upstreamNow: () => Upstream | undefined): Model {
  const now = (): Model => {
    const upstream = upstreamNow();
    return upstream ? Upstream.modelOf(upstream) : NO_MODEL;
  };
  return {
    get hasToolSearch() {
      return now().hasToolSearch === true;
    },
    stream: (request, call) => now().stream(request, call),
    countTokens: (request, call) => now().countTokens(request, call),
    listModels: (query, call) => now().listModels(query, call),
    describeModel: (id, call) => now().describeModel(id, call),
  };
}
