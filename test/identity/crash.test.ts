// A real `callpen serve` with a config file, which is killed while every door has two users' scripts waiting.
import { expect, onTestFinished, test } from "vitest";
import { hashOfKey } from "../../orchestrator/store/keys.ts";
import { DOORS } from "../doors/doors.ts";
import { approvalsAt } from "../doors/gateways.ts";
import { echoModel } from "../doors/model.ts";
import { retrying } from "../doors/networks.ts";
import { deployment } from "../restart/deployment.ts";
import { SLOW } from "../support/slow.ts";
import { mcpService, SECRET, textOnDisk, tokenOf } from "./service.ts";

test("after a crash each script goes on with its own user's token, which was never written down", SLOW, async () => {
  const [model, service] = await Promise.all([echoModel(), mcpService()]);
  onTestFinished(() => void [model, service].map(({ close }) => close()));
  const { start, cwd } = deployment([], {
    ...model.config,
    script: undefined,
    code: true,
    mcpServers: { crm: service.entry },
    keys: [
      { sha256: hashOfKey("tenant"), tenant: "a" },
      { sha256: hashOfKey("admin"), admin: true },
    ],
    policy: [{ tool: "crm_whoami", action: "ask" }],
    audit: { content: true },
  });
  const first = await start();
  const clients = DOORS.filter(({ isVariant }) => !isVariant).flatMap(({ connect }, at) =>
    [`ann-${at}`, `bob-${at}`].map((user) => ({ connect, user })),
  );
  const replies = clients.map(async ({ connect, user }) => {
    const own = { "x-callpen-user": user, "x-user-token": tokenOf(user) };
    const fetch = (url, init) =>
      retrying(url, { ...init, headers: { ...Object.fromEntries(new Headers(init.headers)), ...own } });
    const run = await connect({ url: first.url, key: "tenant", model: "anthropic", fetch });
    return run("print(await crm_echo_token(), await crm_whoami())");
  });
  const approvals = approvalsAt(first.url, "admin");
  await expect.poll(approvals.list, { timeout: 60_000 }).toHaveLength(clients.length);
  await first.stop("SIGKILL");
  const second = await start(Number(new URL(first.url).port));
  await approvals.decide("approve", clients.length);

  expect(await Promise.all(replies)).toEqual(clients.map(({ user }) => `got Bearer [redacted] ${user}\n`));
  const written = textOnDisk(cwd) + JSON.stringify([first.output, second.output]);
  expect([written.includes("ann-0"), written.includes(SECRET.slice(0, 6))]).toEqual([true, false]);
});
