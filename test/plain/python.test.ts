import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { z } from "zod";
import { sharedContainer } from "../support/backends.ts";
import { py } from "../support/python.ts";
import { echo, tool } from "../support/tools.ts";

/** Each call answers only once `of` of them are waiting, so calls that are made one after another time out. */
let waiting = [];
const together = {
  name: "together",
  description: "",
  input: z.object({ n: z.int(), of: z.int().default(3) }),
  run: ({ n, of }) =>
    new Promise((resolve) => {
      waiting.push(() => resolve({ n }));
      if (waiting.length >= of) for (const release of waiting.splice(0)) release();
    }),
};

const run = sharedContainer({
  style: "plain",
  limits: { toolWaitMs: 10_000 },
  policy: [{ tool: "get_secrets", action: "deny" }],
  tools: [
    echo,
    together,
    tool("get_secrets", () => "no"),
    tool("say", ({ text }) => text),
    { name: "code_of", description: "", output: z.string(), run: () => "1.10" },
    {
      name: "get_orders",
      description: "",
      input: z.object({ limit: z.int().default(9), customer: z.string(), filter: z.looseObject({}).optional() }),
      run: (input) => [{ id: 1, ...input }],
    },
    { name: "find", description: "", input: z.object({ where: z.looseObject({}) }), run: (input) => input },
    {
      name: "get_customer",
      description: "",
      input: z.object({ name: z.string() }),
      output: z.object({ balance: z.int() }),
      run: () => ({ balance: 3 }),
    },
    tool("list_rows", async ({ at }) => {
      // The first page is the slowest.
      if (at < 2) await sleep(30);
      return { rows: [at], nextCursor: at < 2 ? `${at + 1}` : null };
    }),
    tool("fails", () => {
      throw new Error("no such row");
    }),
  ],
});

test.each([
  ["by position, with the required ones first", 'get_orders("C", 2)[0]'],
  ["by keyword", 'get_orders(limit=2, customer="C")[0]'],
  ["with await", '(await get_orders("C", limit=2))[0]'],
  ["with one dict", 'get_orders({"customer": "C", "limit": 2})[0]'],
  ["with an await that comes later", 'r = get_orders("C", 2)\n(await r)[0]'],
  ["with await in a function that is not async", 'def f():\n  return await get_orders("C", 2)\nf()[0]'],
  ["in a generator", 'next(get_orders(c, 2)[0] for c in "C")'],
  ["in nested comprehensions", '[[await get_orders(c, 2) for c in "C"] for _ in "x"][0][0][0]'],
  ["through another name", 'f = get_orders\nf("C", 2)[0]'],
  ["under asyncio.run", 'asyncio.run(get_orders("C", 2))[0]'],
  ["in a main() that nobody awaits", 'async def main():\n  print(get_orders("C", 2)[0])\nif True:\n  main()'],
  ["in a main that is not async", 'def main():\n  return get_orders("C", 2)\nasyncio.run(main())[0]'],
  ["before the thread's own loop is used", 'r = get_orders("C", 2)\nasyncio.get_event_loop()\nr[0]'],
  ["through json.loads", 'json.loads(get_orders("C", 2))[0]'],
  ["through an imported loads", 'from json import loads\nlist(map(loads, [get_orders("C", 2)]))[0][0]'],
])("a tool can be called %s", async (_name, code) => {
  const result = await run(code);
  expect([result.stdout, result.stderr]).toEqual(["{'id': 1, 'limit': 2, 'customer': 'C'}\n", ""]);
  expect(result.calls).toHaveLength(1);
});

test.each([
  "await asyncio.gather(together(0), together(1), together(2))",
  "asyncio.gather(*[together(n) for n in range(3)])",
  "await asyncio.gather(*(together(n=n) for n in range(3)))",
  "await asyncio.gather(*map(together, range(3)))",
  "await asyncio.gather(*map(lambda n: together(n), range(3)))",
  "calls = [together(n) for n in range(3)]\ncalls = asyncio.gather(*calls)\ncalls",
  "calls = []\nfor n in range(3):\n  call = together(n)\n  calls.append(call)\nawait asyncio.gather(*calls)",
  "from asyncio import gather\ncalls = {n: together(n) for n in range(3)}\nawait gather(*calls.values())",
  "async def one(n):\n  return together(n)\nawait asyncio.gather(*[one(n) for n in range(3)])",
  "def every():\n  return asyncio.gather(*[together(n) for n in range(3)])\nevery()",
  "tasks = [asyncio.create_task(together(n)) for n in range(3)]\n[await task for task in tasks]",
  "async def main():\n  return await asyncio.gather(*[together(n) for n in range(3)])\nasyncio.run(main())",
  "from concurrent.futures import ThreadPoolExecutor as Pool\nlist(Pool(3).map(together, range(3)))",
])("calls run together in %j", async (code) => {
  waiting = [];
  expect(await run(code)).toMatchObject({ stdout: "[{'n': 0}, {'n': 1}, {'n': 2}]\n", stderr: "" });
});

test("a name that holds a result first and calls later is right both times", async () => {
  const { stdout } = await run(py`
    data = say(text="[1, 2]")
    data = [echo(n=n) for n in data]
    def helper(n):
        return echo(n=n)
    await asyncio.gather(*data, helper(3))`);
  expect(stdout).toBe("[{'n': 1}, {'n': 2}, {'n': 3}]\n");
});

test("what is JSON arrives parsed, and what is not, or is declared as text, stays text", async () => {
  const { stdout } = await run(py`
    print([say(text=text) for text in ["7", "null", "NaN", "007", "hello", '"7"']], repr(code_of()))
    print(repr(json.loads(say(text='"7"'))), json.loads("[1]"), json.loads(say(text="7")))`);
  expect(stdout).toBe("[7, None, 'NaN', '007', 'hello', '7'] '1.10'\n'7' [1] 7\n");
});

test("a dict whose keys are no parameters is the first argument", async () => {
  const { stdout } = await run('print(find({"a": 1}), find({"where": {"a": 1}}), find(where={"where": 1}))');
  expect(stdout).toBe("{'where': {'a': 1}} {'where': {'a': 1}} {'where': {'where': 1}}\n");
});

test.each([
  [
    'get_orders("C", 1, {}, 4)',
    "get_orders() got 4 arguments by position, and takes at most 3 (customer, limit, filter)",
  ],
  ['get_orders("C", customer="D")', "get_orders() got two values for customer"],
])("%s says what is wrong, and makes no call", async (code, message) => {
  expect(await run(code)).toMatchObject({ stderr: expect.stringContaining(`TypeError: ${message}`), calls: [] });
});

test("a tool's failure raises, in a traceback of the model's own lines", async () => {
  const caught = await run("try:\n  fails()\nexcept Exception as error:\n  print(error)");
  expect(caught).toMatchObject({ stdout: "fails failed: no such row\n", calls: [{ status: "failed" }] });
  const { stderr } = await run("x = 1\nprint(fails(a=x))");
  expect(stderr.match(/File .*/g)).toEqual([expect.stringMatching(/^File "<cell \d+>", line 2/)]);
  expect(stderr).toContain("print(fails(a=x))");
  expect(stderr).toContain("[Tool calls that finished: fails(a=1) (failed).]");
});

test("only a last expression is printed, and not if it is None", async () => {
  expect((await run('1\n"two"')).stdout).toBe("two\n");
  expect((await run("print(3)")).stdout).toBe("3\n");
  expect((await run("# nothing")).outcome).toBe("finished");
});

test("a made-up def or import of a tool does not replace it, but a method of that name stays", async () => {
  const result = await run(py`
    from company.api import get_orders
    def echo(a):
        return "made up"
    class Mine:
        def echo(self):
            return "mine"
    print(echo(a=1), get_orders("C")[0]["id"], Mine().echo())`);
  expect(result.stdout).toBe("{'a': 1} 1 mine\n");
  expect(result.stderr).toBe("[Your own echo, get_orders was ignored, and the real one used.]\n");
});

test("an unknown function is answered with the nearest real one, and never with one that is denied", async () => {
  const { stderr } = await run("get_order_list()");
  expect(stderr).toContain("[There is no function get_order_list. The nearest is get_orders.");
  expect((await run("get_secret()")).stderr).not.toMatch(/\[.*get_secrets/);
  expect((await run("print(typo)")).stderr).not.toContain("no function");
});

test("using a result wrongly is answered with its real shape", async () => {
  const { stderr } = await run('get_orders("C")["total"]');
  expect(stderr).toContain('[The result of get_orders was list[{"id": int, "limit": int, "customer": str}].]');
});

test("a missing field is answered with the function that returns it", async () => {
  const { stderr } = await run('get_orders("C")[0]["balance"]');
  expect(stderr).toContain('[To get balance, use: get_customer(name: str) -> {"balance": int}.]');
  expect((await run('{}["nowhere"]')).stderr).not.toContain("To get");
});

test("a keyword that the function lacks is answered with a function that takes it", async () => {
  const { stderr } = await run('get_customer(customer="C")');
  expect(stderr).toMatch(/\[get_customer has no parameter customer\.]\n\[Use a .* customer: get_orders\(customer: str/);
  // It was no fault of the next script's.
  expect((await run("if False: get_customer()\n1 / 0")).stderr).not.toContain("no parameter");
});

test("a script that stops before the last page is told so, once", async () => {
  const { stdout, stderr } = await run('list_rows(at=1)["rows"]');
  expect(stdout).toBe("[1]\n");
  expect(stderr).toContain("[Only a part was read: the last result of list_rows had a nextCursor.");
  expect((await run("pass")).stderr).toBe("");
  expect((await run("_ = await asyncio.gather(list_rows(at=1), list_rows(at=2))")).stderr).toBe("");
  expect((await run("for at in (1, 2): list_rows(at=at)")).stderr).toBe("");
});

test("a refused call gets the gate's reason, and no hint of another way", async () => {
  const { stderr } = await run("get_secrets(1, 2)");
  expect(stderr).toMatch(/denied by policy.*\n$/);
});

test("an error that cannot be printed costs its hints, and nothing more", async () => {
  const code = "class Odd(Exception):\n  __str__ = None\nsurvivor = 1\ntry: fails()\nfinally: raise Odd()";
  expect((await run(code)).stderr).toContain("Odd");
  expect((await run("survivor")).stdout).toBe("1\n");
});

test("a syntax error is reported as Python reports it", async () => {
  expect((await run("print(")).stderr).toMatch(/^ {2}File "<cell \d+>", line 1\n {4}print\(\n.*\nSyntaxError/);
});

test("a call that waits is interrupted, and the container goes on", async () => {
  const stop = new AbortController();
  waiting = [];
  const running = run("kept = 1\ntogether(0)", { signal: stop.signal });
  await expect.poll(() => waiting.length).toBe(1);
  stop.abort(new Error("enough"));
  await expect(running).rejects.toThrow("enough");
  expect((await run("echo(kept=kept)")).stdout).toBe("{'kept': 1}\n");
});
