import { expect, test } from "vitest";
import { deferred } from "../../orchestrator/core/async.ts";
import { scriptedEngine, WAVE } from "../support/scripted-guest.ts";

test("a warm sandbox is handed out without a start, and then replaced", async () => {
  const { pool, alive } = await scriptedEngine({}, { warm: 2 });
  await pool.warmUp();
  await expect.poll(() => alive.size).toBe(2);
  const warm = [...alive];
  expect(warm).toContain((await pool.acquire()).id);
  await expect.poll(() => alive.size).toBe(3);
});

test("a sandbox is never handed out twice, and no more than the limit are alive", async () => {
  const { pool, alive } = await scriptedEngine({ sandboxes: 3 }, { warm: 1 });
  let most = 0;
  const use = async () => {
    const sandbox = await pool.acquire();
    most = Math.max(most, alive.size);
    await pool.destroy(sandbox);
    return sandbox.id;
  };
  expect(new Set(await Promise.all(Array.from({ length: 30 }, use))).size).toBe(30);
  expect(most).toBe(3);
});

test("the queue is served in order, has a length, and gives an aborted place to another", async () => {
  const { pool } = await scriptedEngine({ sandboxes: 1, queueLength: 2 });
  const controller = new AbortController();
  const taken = await pool.acquire();
  const [aborted, first] = [pool.acquire(controller.signal), pool.acquire()];
  const message = expect.stringMatching(/limits\.sandboxes.*limits\.queueLength/);
  await expect(pool.acquire()).rejects.toMatchObject({ code: "at_capacity", message });
  controller.abort("gone");
  await expect(aborted).rejects.toBe("gone");
  const second = pool.acquire();
  await pool.destroy(taken);
  await pool.destroy(await first);
  expect((await second).link.isOpen).toBe(true);
});

test("a wait in the queue has an end", async () => {
  const { pool } = await scriptedEngine({ sandboxes: 1, queueMs: 20 });
  await pool.acquire();
  const message = expect.stringContaining("limits.queueMs");
  await expect(pool.acquire()).rejects.toMatchObject({ code: "at_capacity", message });
});

test("a warm sandbox that speaks out of turn is destroyed and never handed out", async () => {
  const { pool, alive, guests } = await scriptedEngine({}, { warm: 1 });
  await pool.warmUp();
  const [spoilt = ""] = alive;
  guests[0]?.send(WAVE);
  await expect.poll(() => alive.has(spoilt)).toBe(false);
  expect((await pool.acquire()).id).not.toBe(spoilt);
});

test("a start that fails gives its reason, is not retried, and frees its place", async () => {
  const { pool, backend } = await scriptedEngine({ sandboxes: 1 }, { warm: 1 });
  const { start } = backend;
  let attempts = 0;
  backend.start = () => Promise.reject(new Error(`attempt ${++attempts}`));
  const message = expect.stringContaining("attempt 1");
  await expect(pool.acquire()).rejects.toMatchObject({ code: "sandbox_unavailable", message });
  backend.start = start;
  expect((await pool.acquire()).link.isOpen).toBe(true);
  expect(attempts).toBe(1);
});

test("closing waits for a sandbox that is starting, and stops it", async () => {
  const { pool, backend, alive } = await scriptedEngine();
  const { start } = backend;
  const slow = deferred();
  backend.start = (id) => start(id).then(() => slow.promise);
  const waiting = expect(pool.acquire()).rejects.toMatchObject({ code: "closed" });
  await expect.poll(() => alive.size).toBe(1);
  const closed = pool.close();
  await waiting;
  expect(alive.size).toBe(1);
  slow.resolve();
  await closed;
  expect(alive.size).toBe(0);
});
