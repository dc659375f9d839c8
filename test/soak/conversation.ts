// A client's side of one conversation.
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "vitest";
import { Chat, CODE_TOOL, clientTool } from "../support/messages-client.ts";
import type { Clients } from "./clients.ts";
import { type Checks, ExpectedContainer } from "./expected.ts";
import { type Draw, ONLY_LOOK, type PlannedCall, type PlannedRun, planFile, planRun, seeded } from "./plan.ts";
import { KEYS } from "./site.ts";

type Shared = Checks & { clients: Clients };

export class Conversation {
  readonly #name: string;
  readonly #shared: Shared;
  /** For what is planned. `#chance` is for the rest, so that the plan does not depend on the number of retries. */
  readonly #draw: Draw;
  readonly #chance: Draw;
  readonly #chat = new Chat(undefined);
  readonly #expected: ExpectedContainer;

  constructor(name: string, seed: number, shared: Shared) {
    this.#name = name;
    this.#shared = shared;
    [this.#draw, this.#chance] = [seeded(`${seed} ${name}`), seeded(`${seed} ${name} chance`)];
    this.#expected = new ExpectedContainer(shared, this.#chance);
  }

  async hold(): Promise<void> {
    const draw = this.#draw;
    const turns = 1 + draw(2);
    let turn = 0;
    for (; turn < turns; turn++) {
      const name = `${this.#name}-turn${turn}`;
      const runs = [planRun(`${name}-a`, draw), planRun(`${name}-b`, draw)];
      const uploads = draw(2) ? [planFile(`${name}-input`, draw)] : [];
      await this.#takeTurn(name, runs, uploads, turn > 0 || draw(3) > 0);
      // From no wait to several times `limits.idleMs`.
      await sleep(draw(3) * draw(1500));
    }
    while (!(await this.#takeTurn(`${this.#name}-turn${turn++}`, [ONLY_LOOK, ONLY_LOOK], [], true)));
    this.#shared.site.tally.add("conversations");
  }

  /** Returns whether any of its runs began. */
  async #takeTurn(name: string, runs: PlannedRun[], uploads, isKeyed: boolean): Promise<boolean> {
    const { effects, files } = this.#shared;
    const chat = this.#chat;
    const content = [{ type: "text", text: "Go." }];
    for (const file of uploads) {
      content.push({ type: "container_upload", file_id: await files.upload(file, this.#chance) });
    }
    // Without a key, each attempt may run the script afresh. An early pause keeps that to the first wave.
    for (const [index, { waves }] of isKeyed ? [] : runs.entries()) {
      waves.unshift(...["effect", "lookup"].map((tool) => [{ tool, key: `${name}-${tool}${index}`, ms: 30 }]));
      effects.mayRunAfresh(`${name}-effect${index}`);
    }
    const lookup = clientTool("lookup", { description: `PLAN ${JSON.stringify(runs)}` });
    chat.fields = { tools: [CODE_TOOL, lookup], stream: this.#draw(2) === 0 };
    this.#expected.noteTurn(uploads);

    const blocks = await this.#send(chat.request(content), isKeyed ? { "idempotency-key": name } : {});
    for (let requests = 1; chat.last.stop_reason !== "end_turn"; requests++) {
      expect(requests, "The turn does not end").toBeLessThan(100);
      blocks.push(...(await this.#goOn(runs)));
    }
    const results = blocks.filter(({ type }) => type === "code_execution_tool_result").map((block) => block.content);
    expect(results).toHaveLength(runs.length);
    for (const [index, result] of results.entries()) await this.#expected.checkRun(runs[index], result);
    return results.some(({ error_code }) => !error_code);
  }

  async #send(request, headers = {}) {
    const { clients } = this.#shared;
    const { content } = await clients.send(this.#chance, (client) => {
      this.#chat.client = client;
      return this.#chat.send(structuredClone(request), { headers });
    });
    clients.emit("answered");
    return [...content];
  }

  async #goOn(runs: PlannedRun[]) {
    const chat = this.#chat;
    this.#shared.site.tally.add(`response: ${chat.last.stop_reason}`);
    if (chat.last.stop_reason === "pause_turn") {
      // The decision comes before the next request, or while that waits.
      const decided = this.#decide(runs.flatMap(({ waves }) => waves.flat()));
      if (this.#chance(2)) await decided;
      return (await Promise.all([this.#send(chat.request()), decided]))[0];
    }
    return this.#send(chat.continuation(({ input }) => this.#expected.answer(input)));
  }

  #decide(calls: PlannedCall[]): Promise<void> {
    const { clients, effects } = this.#shared;
    const decideAll = async (client) => {
      for (const { id, input } of (await client.get("/admin/approvals")).data) {
        const call = calls.find(({ key }) => key === input.key);
        if (!call) continue;
        effects.noteDecision(call.key);
        await client.post(`/admin/approvals/${id}/${call.isDenied ? "deny" : "approve"}`);
      }
    };
    return clients.send(this.#chance, decideAll, KEYS.admin);
  }
}
