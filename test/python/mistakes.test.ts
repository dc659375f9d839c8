// Careless code must work, or fail at once and say why.
import { expect, test } from "vitest";
import { sharedContainer } from "../support/backends.ts";
import { py } from "../support/python.ts";
import { tool } from "../support/tools.ts";

const run = sharedContainer({ tools: [tool("charge", () => "paid"), tool("total", () => "7")] });

test.each([
  ["in a variable", "r = charge()", "charge"],
  ["in a list", "r = [{1: charge()}, charge()]", "charge"],
  ["at the end of a long list", "r = [0] * 999 + [(1, charge())]", "charge"],
  ["of the code's own function", "async def pay(): await charge()\nr = pay()", "pay"],
])("a call without await %s is reported by its own run, and not by the one that mends it", async (_, code, name) => {
  expect(await run(code)).toMatchObject({
    stderr: `RuntimeWarning: coroutine '${name}' was never awaited\n`,
    calls: [],
  });
  expect(await run("r = await charge()")).toMatchObject({ stderr: "", calls: [{ status: "answered" }] });
});

test("a call that one run left can be awaited by the next", async () => {
  await run("r = charge()");
  expect(await run("print(await r)")).toMatchObject({ stdout: "paid\n", stderr: "" });
});

test("the same forgotten await is reported each time", async () => {
  for (const result of [await run("charge()"), await run("charge()")]) {
    expect(result.stderr.match(/'charge' was never awaited/g)).toHaveLength(1);
  }
});

test("calling a tool whose name a variable has taken says so, and the next run has both", async () => {
  await run("total = await total()");
  expect((await run("await total()")).stderr).toContain("[total is a tool, but a variable had taken its name.");
  expect((await run("print(total_value, await total())")).stdout).toBe("7 7\n");
});

test("a local variable with a tool's name is named as the cause", async () => {
  const { stderr } = await run("async def main():\n  total = await total()\nawait main()");
  expect(stderr).toContain("[total is a tool, but main has a variable of that name.");
});

test.each(["spawn", "forkserver"])("a %s pool runs the functions of the cell", async (method) => {
  const result = await run(py`
    import multiprocessing
    def square(n): return n * n
    if __name__ == "__main__":
        with multiprocessing.get_context("${method}").Pool(2) as pool: print(pool.map(square, [2, 3]))`);
  expect(result.stdout).toBe("[4, 9]\n");
});

test("a cell that opens files until it can open no more leaves the next one able to close them", async () => {
  const first = await run('import os\nopened = []\nwhile True: opened.append(os.open("/dev/null", os.O_RDONLY))');
  expect(first.stderr).toContain("Too many open files");
  expect((await run("for fd in opened: os.close(fd)\nprint(await total())")).stdout).toBe("7\n");
});
