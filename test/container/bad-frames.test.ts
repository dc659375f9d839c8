import { once } from "node:events";
import { expect, onTestFinished, test, vi } from "vitest";
import { catalogueOf } from "../support/engine.ts";
import { FINISHED, type Guest, HELLO, scriptedEngine, WAVE } from "../support/scripted-guest.ts";
import { hang, heldTool } from "../support/tools.ts";

const limits = { callBytes: 100, callsPerRun: 5, callsInFlight: 3, outputChars: 10 };
const request = { code: "", catalogue: catalogueOf(hang) };
const call = (id: number, input: object = {}, name = "hang") => ({ id, name, input });

test.each<[string, (guest: Guest) => void, string]>([
  ["text that is not JSON", ({ socket }) => socket.send("{SECRET"), "not JSON"],
  ["a binary frame", ({ socket }) => socket.send(Buffer.from("{}")), "not text"],
  ["text that is not UTF-8", ({ socket }) => socket.send(Buffer.from([0xff]), { binary: false }), "invalid UTF-8"],
  ["an oversized frame", ({ socket }) => socket.send(" ".repeat(4_000_000)), "Max payload size exceeded"],
  ["an unknown type", ({ send }) => send({ type: "SECRET" }), "type: invalid_union"],
  ["an unknown key", ({ send }) => send({ ...WAVE, SECRET: 1 }), "unrecognized_keys"],
  ["a second hello", ({ send }) => send(HELLO), "hello is out of place"],
  ["another run's number", ({ send }) => send({ ...WAVE, run: 2 }), "wave is out of place"],
  ["answers that were never sent", ({ send }) => send({ ...WAVE, consumed: 1 }), "more answers than were sent"],
  ["too many calls", ({ send }) => send({ ...WAVE, calls: [1, 2, 3, 4].map((id) => call(id)) }), "callsInFlight"],
  ["too much output", ({ send }) => send({ ...FINISHED, stdout: "x".repeat(1000) }), "limits.outputChars"],
])("%s ends that sandbox only, and leaves nothing behind", async (_name, misbehave, reason) => {
  const { container, guests, alive, logs } = await scriptedEngine(limits);
  const bystander = await container().start(request);
  // Even one that lingers: a guest at fault gets no second link.
  const victim = await container({ lingers: true }).start(request);
  misbehave(guests[1] as Guest);
  expect(await victim.result).toMatchObject({ outcome: "sandbox_lost", stderr: expect.stringContaining(reason) });
  await expect.poll(() => alive.size).toBe(1);
  guests[0]?.send({ ...FINISHED, stdout: "fine" });
  expect(await bystander.result).toMatchObject({ outcome: "finished", stdout: "fine" });
  expect(guests).toHaveLength(2);
  expect(logs).not.toEqual([]);
  expect(JSON.stringify(logs)).not.toContain("SECRET");
});

test.each([
  ["another version", { ...HELLO, version: 99 }, "version 99"],
  ["no hello", WAVE, "wave before hello"],
])("a guest that opens with %s is never used", async (_name, hello, reason) => {
  const { container, alive } = await scriptedEngine(limits, { hello });
  const message = expect.stringContaining(reason);
  await expect(container().start(request)).rejects.toMatchObject({ code: "sandbox_unavailable", message });
  expect(alive.size).toBe(0);
});

test("a call that follows the result reaches no handler, and the next run gets a new sandbox", async () => {
  const { container, guests, alive } = await scriptedEngine(limits);
  const held = heldTool();
  const used = container();
  const run = await used.start({ code: "", catalogue: catalogueOf(held.tool) });
  guests[0]?.send(FINISHED);
  guests[0]?.send({ ...WAVE, calls: [call(1, {}, "held")] });
  expect((await run.result).outcome).toBe("finished");
  await expect.poll(() => alive.size).toBe(0);
  const next = await used.start(request);
  guests[1]?.send(FINISHED);
  expect((await next.result).stderr).toContain("The sandbox was lost");
  expect(held.calls).toEqual([]);
});

test("the gate does not trust what an honest guest would have checked", async () => {
  const { container, guests } = await scriptedEngine(limits);
  const run = await container().start(request);
  guests[0]?.send({
    ...WAVE,
    calls: [call(1, {}, "other"), call(2, { s: "\ud800" }), call(3, { s: "x".repeat(100) })],
  });
  guests[0]?.send({ ...FINISHED, stdout: "\ud800" });
  const { calls, stdout } = await run.result;
  expect(calls.map(({ error }) => error)).toEqual(
    ["No tool named", "lone surrogate", "limits.callBytes"].map((words) => expect.stringContaining(words)),
  );
  expect(stdout).toBe("\ufffd");
});

test("an honest guest may cancel every call in flight in one frame", async () => {
  const { container, guests } = await scriptedEngine({ ...limits, callsInFlight: 2000 });
  const run = await container().start(request);
  guests[0]?.send({ ...WAVE, cancelled: Array.from({ length: 2000 }, (_, index) => 100_000 + index) });
  guests[0]?.send(FINISHED);
  expect((await run.result).outcome).toBe("finished");
});

test("pings get no reply, which a guest that does not read could pile up in the host", async () => {
  const { container, guests } = await scriptedEngine(limits);
  await container().start(request);
  const { socket, send, received } = guests[0] as Guest;
  let pongs = 0;
  socket.on("pong", () => pongs++).ping();
  send({ ...WAVE, calls: [call(1, {}, "other")] });
  while (!received.some(({ type }) => type === "answers")) await once(socket, "message");
  expect(pongs).toBe(0);
});

test("a guest that ignores the interrupt loses its sandbox", async () => {
  const { container, alive, guests } = await scriptedEngine({ computeMs: 10 });
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"], shouldAdvanceTime: true });
  onTestFinished(() => void vi.useRealTimers());
  const run = await container().start(request);
  await expect.poll(() => guests[0]?.received.map(({ type }) => type)).toContain("interrupt");
  await vi.advanceTimersByTimeAsync(5000);
  const { outcome, stderr } = await run.result;
  expect([outcome, stderr]).toEqual(["compute_limit", expect.stringContaining("Variables and files are gone.")]);
  await expect.poll(() => alive.size).toBe(0);
});

test("a container that is closed at any moment of a start leaves no run hanging", async () => {
  const { container } = await scriptedEngine(limits);
  for (let ticks = 0; ticks < 12; ticks++) {
    const closing = container();
    await closing.open();
    let ended: string | undefined;
    closing
      .start(request)
      .then(({ result }) => result)
      .then(
        ({ outcome }) => outcome,
        ({ code }) => code,
      )
      .then((how) => {
        ended = how;
      });
    for (let tick = 0; tick < ticks; tick++) await null;
    await closing.close();
    await expect.poll(() => ended, { timeout: 5000 }).toMatch(/^(closed|interrupted)$/);
  }
});
