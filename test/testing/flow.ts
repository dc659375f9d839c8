import { join } from "node:path";
import type { PenOptions } from "../../orchestrator/index.ts";
import { type Cassette, recordCassette } from "../../orchestrator/testing/index.ts";
import { hostTool } from "../../orchestrator/tools/define.ts";
import { testPen } from "../support/backends.ts";
import { tempFolder } from "../support/child.ts";
import { Chat, CODE_TOOL, clientOf } from "../support/messages-client.ts";

export const cassettePath = () => join(tempFolder(), "flow.json");

export const penOn = ({ upstream, tools }: Pick<Cassette, "upstream" | "tools">, options: PenOptions = {}) =>
  testPen({ upstream, tools, ...options });

export async function chatOn(cassette: Pick<Cassette, "upstream" | "tools">, fields = {}, options: PenOptions = {}) {
  return new Chat(clientOf(await penOn(cassette, options)), { tools: [CODE_TOOL], ...fields });
}

export async function recorded<T>(
  live: Parameters<typeof recordCassette>[1],
  flow: (cassette: Cassette) => Promise<T>,
) {
  const path = cassettePath();
  const cassette = await recordCassette(path, live);
  const result = await flow(cassette);
  await cassette.close();
  return { path, result };
}

export const answerOf = async (reply) => (await reply).content.at(-1).text;

/** Calls the cassette's first tool as the gate would, with no sandbox. A refusal resolves to `{ fault }`. */
export async function callOn({ tools: [tool] }: Cassette, input: object) {
  const checked = await hostTool(tool).input.check(input);
  return "fault" in checked ? checked : tool.run(checked.value, { signal: new AbortController().signal });
}
