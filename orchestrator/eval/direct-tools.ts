// Host tools as ordinary tools, for the direct way. Their calls pass the same gate as calls from code, so a user's
// schemas, policy, hooks and approvals hold here too.
import { randomUUID } from "node:crypto";
import type Anthropic from "@anthropic-ai/sdk";
import type { PenSettings } from "../config.ts";
import { abortable } from "../core/async.ts";
import { seconds } from "../core/limits.ts";
import { DEFAULT_TENANT } from "../core/quotas.ts";
import { Gate } from "../gate/gate.ts";
import { Overseer } from "../gate/overseer.ts";
import { Policy } from "../gate/policy.ts";
import { type Refusal, refusal, type ToolReply } from "../gate/verdicts.ts";
import { Catalogue } from "../tools/catalogue.ts";
import { type CatalogueTool, hostTool } from "../tools/define.ts";

/** One for each attempt, which counts as one run. */
export class DirectTools {
  readonly declarations: Anthropic.Tool[];
  readonly #gate: Gate;
  readonly #limits: PenSettings["limits"];
  readonly #signal: AbortSignal;

  constructor(settings: PenSettings, signal: AbortSignal) {
    const { hooks, limits, logger } = settings;
    const tools = settings.tools.map(hostTool);
    const policy = new Policy(settings.policy);
    const run = { tenant: DEFAULT_TENANT, runId: randomUUID(), containerId: "" };
    this.#gate = new Gate(new Catalogue(tools), new Overseer({ policy, hooks }, run, settings), limits, logger);
    this.#limits = limits;
    this.#signal = signal;
    this.declarations = tools.filter((tool) => !policy.of(run).isDenied(tool)).map(declare);
  }

  /** One call after another, in the model's order. */
  async answer(calls: Anthropic.ToolUseBlock[]): Promise<Anthropic.ToolResultBlockParam[]> {
    const results: Anthropic.ToolResultBlockParam[] = [];
    for (const { id, name, input } of calls) {
      const verdict = await this.#call(name, input as Record<string, unknown>);
      const text = verdict.kind === "reply" ? verdict.text : `Error: ${verdict.message}`;
      const failed = verdict.kind !== "reply" || verdict.failed;
      const content = await this.#gate.overseer.redactOutput(text);
      results.push({ type: "tool_result", tool_use_id: id, content, ...(failed && { is_error: true }) });
    }
    return results;
  }

  async #call(name: string, input: Record<string, unknown>): Promise<ToolReply | Refusal> {
    const gate = this.#gate;
    if (!gate.catalogue.get(name)) return refusal("PermissionError", `There is no tool named ${name}.`);
    const id = gate.spent.calls;
    const admission = gate.admit({ id, name, input });
    if (admission.kind === "refusal") return admission;
    const { toolWaitMs, approvalWaitMs } = this.#limits;
    const call = { id, closed: false, record: { name, input }, admission, signal: this.#signal };
    const pass = () => {
      call.signal = AbortSignal.any([this.#signal, AbortSignal.timeout(toolWaitMs)]);
      return abortable(gate.pass(admission, call), call.signal).catch(() => {
        this.#signal.throwIfAborted();
        return refusal("RuntimeError", `${name} gave no answer in ${seconds(toolWaitMs)} s`, "toolWaitMs");
      });
    };
    let verdict = await pass();
    if (verdict.kind === "ask") {
      const wait = { until: Date.now() + approvalWaitMs, signal: this.#signal };
      verdict = (await gate.overseer.seekApproval(call, wait)) ?? (await pass());
    }
    // A host tool's call is never for the client, and waits for approval only once.
    return verdict as ToolReply | Refusal;
  }
}

/** Without what zod adds unasked, which would pad the cost of direct calls: a format's pattern, an integer's bounds. */
function declare({ name, description, input }: CatalogueTool): Anthropic.Tool {
  const schema = JSON.stringify({ type: "object", ...input.schema }, function (key, value) {
    const isPadding =
      key === "pattern" ? typeof this.format === "string" : Math.abs(value as number) === Number.MAX_SAFE_INTEGER;
    return isPadding ? undefined : value;
  });
  return { name, description, input_schema: JSON.parse(schema) };
}
