// One task in one way, with a pen and tools of its own.
import type Anthropic from "@anthropic-ai/sdk";
import type { PenSettings } from "../config.ts";
import { CODE_TOOL, converse } from "../conversation.ts";
import { keepAlive } from "../core/clock.ts";
import { CallpenError } from "../core/errors.ts";
import { openPen, type Pen } from "../pen.ts";
import { type Upstream, UpstreamError } from "../upstreams/upstream.ts";
import { DirectTools } from "./direct-tools.ts";
import { judge } from "./judge.ts";
import { Recorder, textOf, tokensOf } from "./recorder.ts";
import { OUTCOMES, type Result, type Way } from "./result.ts";
import type { Task } from "./task.ts";
import { transcriptOf } from "./transcript.ts";

/**
 * From code, a task takes two model calls, and the rest is room for repairs. Direct calls get enough for ten calls one
 * at a time, or a hundred in batches of ten, with a paged list before them.
 */
const MAX_MODEL_CALLS = { fromCode: 8, direct: 20 };

/** What every attempt of an eval has in common. */
export interface Setup {
  upstream: Upstream;
  model: string;
  maxTokens: number;
  /** For each attempt, unless its task has a limit of its own. */
  maxModelCalls?: number | undefined;
  /** Without it, the server's default. */
  temperature?: number | undefined;
  /** Its upstream, tools and style are replaced. */
  pen: PenSettings;
  signal: AbortSignal;
}

export interface Attempt {
  result: Result;
  transcript: string;
  /** The HTTP status, if the model's server failed or refused. */
  status: number | undefined;
}

/** However the model or its server fails, that is a result. It rejects if callpen itself does, or on the signal. */
export async function attempt(task: Task, way: Way, setup: Setup): Promise<Attempt> {
  const isDirect = way === "direct";
  const usualLimit = MAX_MODEL_CALLS[isDirect ? "direct" : "fromCode"];
  const recorder = new Recorder(task.maxModelCalls ?? setup.maxModelCalls ?? usualLimit);
  const ledger: string[] = [];
  const settings: PenSettings = {
    ...setup.pen,
    // The way sets the style, whatever the config says of this model.
    style: isDirect ? "managed" : way,
    settingsOf: undefined,
    code: false,
    upstream: recorder.watchUpstream(setup.upstream),
    tools: task.tools(ledger).map((tool) => recorder.watchTool(tool)),
    // A sandbox is ready before the clock starts, as under `serve`.
    sandbox: { ...setup.pen.sandbox, warm: isDirect ? 0 : 1 },
  };
  const direct = isDirect ? new DirectTools(settings, setup.signal) : undefined;
  const pen = await keepAlive(openPen(settings));
  let reply = "";
  const began = performance.now();
  try {
    reply = await askUntilAnswered(pen, task.question, direct, setup);
  } catch (error) {
    const isResult = recorder.isOutOfCalls || recorder.failure instanceof UpstreamError;
    if (setup.signal.aborted || !isResult) {
      await pen.close();
      throw error;
    }
  }
  const durationMs = Math.round(performance.now() - began);
  await pen.close();

  const maxTokens = Math.min(setup.maxTokens, setup.pen.settingsOf?.(setup.model)?.maxTokens ?? setup.maxTokens);
  const { outcome, reason } = judge(task, { recorder, ledger, reply, maxTokens });
  const tokens = recorder.replies.map((step) => tokensOf(step.reply));
  const result: Result = {
    task: task.id,
    kind: task.kind,
    way,
    outcome,
    failureOf: OUTCOMES[outcome],
    reason,
    reply,
    modelCalls: tokens.length,
    toolCalls: recorder.steps.filter(({ kind }) => kind === "call").length,
    inputTokens: tokens.reduce((sum, { input }) => sum + input, 0),
    outputTokens: tokens.reduce((sum, { output }) => sum + output, 0),
    durationMs,
  };
  const status = recorder.failure instanceof UpstreamError ? recorder.failure.failure.status : undefined;
  return { result, status, transcript: transcriptOf(task, result, recorder, ledger) };
}

/** Resolves to the model's words after its last call. The recorder's cap ends a model that never answers. */
async function askUntilAnswered(
  pen: Pen,
  question: string,
  direct: DirectTools | undefined,
  { model, maxTokens, temperature, signal }: Setup,
): Promise<string> {
  const request: Anthropic.MessageCreateParamsNonStreaming = {
    model,
    max_tokens: maxTokens,
    ...(temperature !== undefined && { temperature }),
    tools: direct?.declarations ?? [CODE_TOOL],
    messages: [{ role: "user", content: question }],
  };
  const nextResponse = await converse(pen, request, { signal, maxRetries: 0 });
  while (true) {
    const { content, stop_reason } = await nextResponse();
    if (content.some(lacksSandbox)) throw new CallpenError("sandbox_unavailable", "A sandbox did not start.");
    const calls = content.filter((block) => block.type === "tool_use");
    if (stop_reason === "tool_use" && calls.length > 0) {
      request.messages.push({ role: "user", content: (await direct?.answer(calls)) ?? calls.map(noSuchTool) });
    } else if (stop_reason !== "pause_turn") {
      return textOf({ content: content.slice(content.findLastIndex(({ type }) => type.includes("tool")) + 1) }).trim();
    }
  }
}

/** The model is told of it, but it is no fault of the model's, and must not be scored. */
function lacksSandbox(block: Anthropic.ContentBlock): boolean {
  return block.type === "code_execution_tool_result" && "error_code" in block.content
    ? block.content.error_code === "unavailable"
    : false;
}

function noSuchTool({ id, name }: Anthropic.ToolUseBlock): Anthropic.ToolResultBlockParam {
  return { type: "tool_result", tool_use_id: id, content: `Error: There is no tool named ${name}.`, is_error: true };
}
