// The model's code and its results, as the items that the client asked for. Pure.
import type { Block, Message, Reply, ServerResult, ToolUse } from "../../../protocol/messages.ts";
import { isObject } from "../../core/json.ts";
import { blocksOf, isServerCall, isServerResult } from "../../turn/blocks.ts";
import { resultForModel } from "../../turn/result-text.ts";
import type { ItemStream, OpenItem } from "./item-stream.ts";
import type { View } from "./tools.ts";

export function containerIdOf({ container }: Reply): string {
  return isObject(container) ? String(container.id) : "";
}

export class RunItems {
  readonly #stream: ItemStream;
  readonly #kind: View["code"];
  /** By id, those of earlier responses too. */
  readonly #calls: Map<string, ToolUse>;
  readonly #interpreting = new Map<string, OpenItem>();

  constructor(stream: ItemStream, kind: View["code"], history: Message[]) {
    this.#stream = stream;
    this.#kind = kind;
    const calls = kind ? history.flatMap(blocksOf).filter(isServerCall) : [];
    this.#calls = new Map(calls.map((call) => [call.id, call]));
  }

  add(block: Block, containerId: string): void {
    if (isServerCall(block)) this.#addCall(block, containerId);
    else if (isServerResult(block)) this.#addResult(block, containerId);
  }

  /** Code that waits for the client stays `in_progress`. A later response shows it again, with its outputs. */
  end(): void {
    for (const [id, item] of this.#interpreting) item.close({ code: codeOf(this.#calls.get(id)) });
  }

  #addCall(call: ToolUse, containerId: string): void {
    const code = codeOf(call);
    if (code === undefined || !this.#kind) return;
    this.#calls.set(call.id, call);
    if (this.#kind === "program") {
      this.#stream
        .open("program", { call_id: call.id, code: "", fingerprint: this.#stream.responseId })
        .close({ code });
    } else {
      this.#interpreting.set(call.id, this.#interpret(code, containerId));
    }
  }

  #addResult(block: ServerResult, containerId: string): void {
    const call = this.#calls.get(block.tool_use_id);
    const code = codeOf(call);
    if (!call || code === undefined) return;
    const { error_code: errorCode, return_code: returnCode, stdout, stderr } = block.content;
    const text = errorCode ? resultForModel(call, block).content : `${stdout}${stderr}`;
    if (this.#kind === "program") {
      const status = errorCode || returnCode ? "incomplete" : "completed";
      this.#stream.open("program_output", { status, call_id: call.id, result: "" }).close({ result: text });
      return;
    }
    const item = this.#interpreting.get(call.id) ?? this.#interpret(code, containerId);
    this.#interpreting.delete(call.id);
    if (!errorCode) item.emit("code_interpreter_call.completed");
    item.close({
      code,
      status: errorCode ? "failed" : "completed",
      outputs: text ? [{ type: "logs", logs: text }] : [],
    });
  }

  #interpret(code: string, containerId: string): OpenItem {
    const fields = { status: "in_progress", code: "", container_id: containerId, outputs: [] };
    const item = this.#stream.open("code_interpreter_call", fields);
    item.emit("code_interpreter_call.in_progress");
    item.emit("code_interpreter_call_code.delta", { delta: code });
    item.emit("code_interpreter_call_code.done", { code });
    item.emit("code_interpreter_call.interpreting");
    return item;
  }
}

/** Undefined for a call that has nothing to show: one that was misdirected, or cut short. */
function codeOf(call: ToolUse | undefined): string | undefined {
  return isObject(call?.input) && typeof call.input.code === "string" ? call.input.code : undefined;
}
