// A client of the Messages API with as little cost of its own as possible.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { request } from "node:http";
import { json } from "node:stream/consumers";
import { TENANT_KEY } from "./gateway.mjs";

export const QUESTION = { role: "user", content: "Look them up." };
export const LOOKUP = { name: "lookup", description: "Look up a value." };
export const LOOKUP_SCHEMA = { type: "object", properties: { n: { type: "integer" } }, required: ["n"] };
const TOOLS = [
  { type: "code_execution_20260120", name: "code_execution" },
  { ...LOOKUP, input_schema: LOOKUP_SCHEMA, allowed_callers: ["code_execution_20260120"] },
];

/** For `callpen serve --script`: the model's code pauses this many times, and its answer sums up the results. */
export function pausingScript(pauses, prelude = "") {
  const code = `${prelude}
results = [await lookup(n=n) for n in range(${pauses})]
print(sum(map(len, results)), *[result[-8:] for result in results])`;
  return [{ code }, { text: "{{output}}" }];
}

/** Fails unless the answer to `pausingScript` is made of exactly the results that were given. */
export function checkAnswer(text, given) {
  const length = given.reduce((sum, result) => sum + result.length, 0);
  assert.equal(text.trim(), [length, ...given.map((result) => result.slice(-8))].join(" "));
}

export async function post(url, body, path = "/v1/messages") {
  const headers = { "content-type": "application/json", "x-api-key": TENANT_KEY, "anthropic-version": "2023-06-01" };
  const began = performance.now();
  const response = await new Promise((resolve, reject) => {
    request(url + path, { method: "POST", headers }, resolve)
      .on("error", reject)
      .end(body);
  });
  const reply = await json(response);
  return { body, status: response.statusCode, headers: response.headers, reply, ms: performance.now() - began };
}

/** Plays `pausingScript`, and checks its answer. */
export class Conversation {
  finished = false;
  #messages = [QUESTION];
  #given = [];
  #call;

  constructor(url, container) {
    this.url = url;
    this.container = container;
  }

  get body() {
    const { container } = this;
    return JSON.stringify({ model: "scripted", max_tokens: 1024, tools: TOOLS, messages: this.#messages, container });
  }

  /** The first request. It ends in a pause. */
  async start() {
    await this.#send();
    assert.ok(!this.finished, "The script never paused.");
    return this;
  }

  resume(result = randomUUID()) {
    this.#given.push(result);
    this.#messages.push({ role: "user", content: [{ type: "tool_result", tool_use_id: this.#call, content: result }] });
    return this.#send();
  }

  /** Gives the exchanges that were left. */
  async finish() {
    const exchanges = [];
    while (!this.finished) exchanges.push(await this.resume());
    return exchanges;
  }

  async #send() {
    const exchange = await post(this.url, this.body);
    const { type, content, container, stop_reason, error } = exchange.reply;
    assert.equal(type, "message", error?.message);
    this.#messages.push({ role: "assistant", content });
    this.container = container.id;
    this.#call = content.at(-1).id;
    this.finished = stop_reason !== "tool_use";
    if (this.finished) checkAnswer(content.at(-1).text, this.#given);
    return exchange;
  }
}
