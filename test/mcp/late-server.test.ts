import { writeFileSync } from "node:fs";
import { join } from "node:path";
import Anthropic from "@anthropic-ai/sdk";
import { expect, test } from "vitest";
import { folderWith, SANDBOX, startServe } from "../cli/program.ts";
import { Chat, CODE_TOOL, resultIn } from "../support/messages-client.ts";
import { SLOW } from "../support/slow.ts";
import { cannedServer, listing } from "./servers.ts";

test("serve starts without a server that is down, and offers its tools once it is up", SLOW, async () => {
  const up = cannedServer({ ...listing("t"), "tools/call": { content: [{ type: "text", text: "ok" }] } });
  const late = { command: "sh", args: ["-c", 'test -e ready && exec "$@"', "sh", up.command, ...up.args] };
  const cwd = folderWith({
    "c.json": { script: "s.json", storage: "memory", mcpServers: { up, late } },
    "s.json": [{ code: "print(await up_t(), 'late_t' in globals() and await late_t())" }, "Done."],
  });
  const { url, output } = await startServe(cwd, ["--config", "c.json", ...SANDBOX]);
  const client = new Anthropic({ baseURL: url, apiKey: "dummy", authToken: null, maxRetries: 0 });
  const printed = async () => resultIn(await new Chat(client, { tools: [CODE_TOOL] }).say()).stdout;
  expect(await printed()).toBe("ok False\n");
  expect(output.stderr).toMatch(/late.* did not start.*left out until it starts/);

  writeFileSync(join(cwd, "ready"), "");
  await expect.poll(() => output.stderr).toContain("its tools are now offered");
  expect(await printed()).toBe("ok ok\n");
});
