import { describe, expect, test } from "vitest";
import { MIB } from "../../orchestrator/core/limits.ts";
import { backends, sharedContainer, slowUnlessDefault } from "../support/backends.ts";
import { py } from "../support/python.ts";
import { echo, heldTool, letters, tool } from "../support/tools.ts";

const callBytes = 3 * MIB;

describe.each(backends)("calls on $name", (backend) => {
  const held = heldTool();
  let started = 0;
  const tools = [
    echo,
    letters,
    held.tool,
    tool("measure", ({ s }) => s.length),
    tool("mebibyte", () => `${started++ % 10}`.repeat(MIB)),
    tool("broken", () => "a\ud800b"),
    ...["a-b", "a_b", "print"].map((name) => tool(name, () => name)),
  ];
  const run = sharedContainer({ tools, limits: { callBytes, concurrentHandlers: 4 } }, backend);

  test("a lone surrogate raises on its way out, and is replaced on its way in", async () => {
    const result = await run(py`
      try:
          await echo({"s": chr(0xD800)})
      except ValueError as error:
          print(error, await broken())`);
    expect(result.stdout).toBe("The input of echo() has a string with a lone surrogate a\ufffdb\n");
  });

  test("an integer arrives exact or raises", async () => {
    const result = await run(py`
      print(await echo({"n": 2**53 - 1, "digits": str(2**63 + 1)}))
      for n in (2**63 + 1, -(2**53) - 1):
          try:
              await echo({"n": [n]})
          except ValueError as error:
              print("rounded" in str(error))`);
    expect(result.stdout).toBe('{"n":9007199254740991,"digits":"9223372036854775809"}\nTrue\nTrue\n');
  });

  test("input that JSON cannot carry raises in the code and never leaves", async () => {
    const result = await run(py`
      ring = []; ring.append(ring)
      for value in (float("inf"), frozenset("a"), bytearray(2), object(), ring):
          try:
              await echo(value=value)
          except Exception as error:
              print(type(error).__name__)`);
    expect(result).toMatchObject({ stdout: "ValueError\nTypeError\nTypeError\nTypeError\nValueError\n", calls: [] });
  });

  test("tools whose names clash with each other or with a builtin get distinct aliases", async () => {
    expect((await run("print(await a_b(), await a_b_2(), await print_())")).stdout).toBe("a_b a-b print\n");
  });

  test("each answer reaches its own await, and one for a cancelled call is harmless", async () => {
    const running = run(py`
      first, second, third = (asyncio.create_task(held(n=n)) for n in (1, 2, 3))
      await echo()
      second.cancel()
      print(await asyncio.gather(first, third), second.cancelled())`);
    await expect.poll(() => held.calls[1]?.signal.aborted).toBe(true);
    for (const call of held.calls.toReversed()) call.resolve(`answer ${call.input.n}`);
    const result = await running;
    expect(result.stdout).toBe("['answer 1', 'answer 3'] True\n");
    expect(result.calls.map(({ status }) => status)).toEqual(["answered", "answered", "cancelled", "answered"]);
  });

  test("inputs and results pass up to the limit, and one byte more fails only that call", async () => {
    const result = await run(py`
      sizes = [65 * 1024, 2 << 20, ${callBytes}, ${callBytes + 1}]
      envelope = len('{"s":""}')
      async def sent(size): return int(await measure(s="x" * (size - envelope))) + envelope
      async def fetched(size): return len(await letters(count=size))
      for way in (sent, fetched):
          *passed, refused = await asyncio.gather(*map(way, sizes), return_exceptions=True)
          print(passed == sizes[:3], "limits.callBytes" in str(refused))`);
    expect(result).toMatchObject({ stdout: "True True\nTrue True\n", outcome: "finished" });
  });

  test("handlers stop starting while the code does not read their results", slowUnlessDefault(backend), async () => {
    let startedUnread = 0;
    const code = py`
      import time
      tasks = [asyncio.create_task(mebibyte()) for _ in range(50)]
      await echo()
      time.sleep(0.5)
      print("about to read")
      print(sum(map(len, await asyncio.gather(*tasks))) >> 20)`;
    const onOutput = () => {
      startedUnread ||= started;
    };
    expect((await run(code, { onOutput })).stdout).toBe("about to read\n50\n");
    expect(startedUnread).toBeGreaterThan(0);
    expect(startedUnread).toBeLessThan(30);
  });
});
