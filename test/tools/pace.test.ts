import { expect, test } from "vitest";
import { noteConnection, paced } from "../../orchestrator/core/pace.ts";

test("the event loop has a turn between long pieces of paced work, which keep their order", async () => {
  const seen = [];
  const piece = (n) => () => {
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 25);
    seen.push(n);
    setImmediate(() => seen.push("turn"));
  };
  await Promise.all([1, 2, 3].map((n) => paced(piece(n))));
  expect(seen).toEqual([1, "turn", 2, "turn", 3]);
});

test("connections that wait are accepted before paced work, but a flood of them does not stop it", async () => {
  let accepted = 0;
  let next: NodeJS.Immediate;
  const accept = () => {
    accepted++;
    noteConnection();
    next = setImmediate(accept);
  };
  accept();
  const acceptedBefore = await paced(() => accepted);
  clearImmediate(next);
  expect(acceptedBefore).toBeGreaterThan(3);
});
