import { expect, test } from "vitest";
import { z } from "zod";
import { limitsSchema } from "../../orchestrator/core/limits.ts";
import { describeCodeTool } from "../../orchestrator/gateway/mcp/description.ts";
import { Catalogue } from "../../orchestrator/tools/catalogue.ts";
import { defineTool, hostTool } from "../../orchestrator/tools/define.ts";

const LONG_NAMES = Array.from({ length: 100 }, (_, n) => `${n}`.padStart(64, "m"));
const CROWDED = { python: "3.12", modules: LONG_NAMES, extras: LONG_NAMES, programs: [] };
const ORDINARY = { python: "3.12", modules: ["numpy", "pandas", "matplotlib"], extras: [], programs: [] };

function describeWith(count: number, { prefix = "list_open_orders_", inventory = ORDINARY, ...options } = {}) {
  const about = { description: "Lists the open orders of a customer.", input: z.object({ id: z.string() }) };
  const tools = Array.from({ length: count }, (_, n) => defineTool({ ...about, name: prefix + n, run: () => n }));
  return describeCodeTool(new Catalogue(tools.map(hostTool), options), limitsSchema.parse({}), inventory);
}

test("a few functions are shown in full", () => {
  expect(describeWith(3)).toContain("async def list_open_orders_2(*, id: str)");
});

test("23 functions are all named, but for a denied one", () => {
  const description = describeWith(23, { isDenied: ({ name }) => name.endsWith("_7") });
  expect(description.match(/list_open_orders_\d+/g)).toHaveLength(22);
  expect(description).toMatch(/help\(name\).*search_tools/);
  expect(description).not.toContain("_7");
});

test("of 1,000 functions, those that are not named are counted", () => {
  const description = describeWith(1000);
  const [, more] = /, and (\d+) more$/.exec(description);
  expect(description.match(/list_open_orders_\d+/g).length + Number(more)).toBe(1000);
});

test.each(["managed", "plain"])("it is shorter than 2,048 characters whatever the tools, in the %s style", (style) => {
  const cases = [0, 1, 5, 6, 7, 8, 9, 23, 50, 200].flatMap((count) => [
    describeWith(count, { style }),
    describeWith(count, { style, prefix: "x".repeat(124), inventory: CROWDED }),
  ]);
  expect(Math.max(...cases.map(({ length }) => length))).toBeLessThan(2048);
});
