// An application's tests run offline whichever door it uses.
import { afterAll, describe, expect, test } from "vitest";
import { type Cassette, recordCassette, replayCassette } from "../../orchestrator/testing/index.ts";
import { served } from "../support/served.ts";
import { SLOW } from "../support/slow.ts";
import { tool } from "../support/tools.ts";
import { cassettePath } from "../testing/flow.ts";
import { configured } from "../upstreams/servers.ts";
import { DOORS } from "./doors.ts";
import { echoModel } from "./model.ts";

const model = await echoModel();
afterAll(model.close);

for (const door of DOORS) {
  /** Each text is one turn of a conversation with a new gateway. */
  async function play({ upstream, tools }: Cassette, codes: string[]) {
    const { url, close } = await served({ upstream, tools, code: true, storage: "memory" });
    const run = await door.connect({ url, key: "any", model: "anthropic", fetch });
    const replies = [];
    for (const code of codes) replies.push(await run(code).catch(({ message }) => message));
    await close();
    return replies;
  }

  describe(door.name, SLOW, () => {
    test("replays a cassette with no model and no handler, and fails once the conversation differs", async () => {
      let handled = 0;
      const live = { upstream: await configured(model.config), tools: [tool("count", () => ++handled)] };
      const found = door.hasModel ? "await lookup(n=1)" : "'found 1'";
      const codes = [`x = await count(n=1), ${found}`, "print(*x, await count(n=2))"];
      const path = cassettePath();
      const recording = await recordCassette(path, live);
      const replies = await play(recording, codes);
      await recording.close();
      expect(replies[1]).toBe("1 found 1 2\n");

      const asked = model.requests.length;
      const replay = await replayCassette(path);
      expect(await play(replay, codes)).toEqual(replies);
      await replay.close();

      const changed = await replayCassette(path);
      await play(changed, ["await count(n=3)"]);
      await expect(changed.close()).rejects.toThrow(/n(=|: )3/);
      expect([handled, model.requests.length]).toEqual([2, asked]);
    });
  });
}
