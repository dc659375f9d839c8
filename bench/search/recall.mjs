// How often `search_tools` finds the right tool: node bench/search/recall.mjs FOLDER [--url URL --model NAME]
// FOLDER has tools.json, which maps names to descriptions, and queries.json, a list of [query, name].
import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { createPen } from "callpen";

const { values, positionals } = parseArgs({
  options: { url: { type: "string" }, model: { type: "string" } },
  allowPositionals: true,
});
assert(positionals.length === 1, "Name the folder that has tools.json and queries.json.");
const read = async (name) => JSON.parse((await readFile(join(positionals[0], name), "utf8")).replace(/^\uFEFF/, ""));
const [descriptions, queries] = [await read("tools.json"), await read("queries.json")];

const nameOf = (given) => given.replace(/\W/g, "_");
const tools = Object.entries(descriptions).map(([given, description]) => ({
  name: nameOf(given),
  description,
  deferLoading: true,
  run() {},
}));

// A function's name is its tool's, unless Python has a use for it; then it ends in an underscore.
const SCRIPT = String.raw`import re
for query in json.load(open("inputs/queries.json")):
    print(*re.findall(r"^async def (\w+)\(", search_tools(query), re.MULTILINE))`;

async function measure(title, toolSearch) {
  const warnings = [];
  const logger = { debug() {}, info() {}, error() {}, warn: (_, message) => warnings.push(message) };
  const limits = { outputChars: 1_000_000, computeMs: 3_600_000 };
  const pen = await createPen({ tools, toolSearch, logger, limits, sandbox: { warm: 0 } });
  try {
    const files = [{ name: "queries.json", content: JSON.stringify(queries.map(([query]) => query)) }];
    const { stdout, stderr } = await pen.run(SCRIPT, { files });
    const lines = stdout.split("\n").slice(0, -1);
    assert.equal(lines.length, queries.length, stderr);
    const ranks = queries.map(([, given], at) =>
      lines[at].split(" ").findIndex((alias) => alias === nameOf(given) || alias === `${nameOf(given)}_`),
    );
    const share = (most) =>
      `${((100 * ranks.filter((rank) => rank >= 0 && rank < most).length) / ranks.length).toFixed(1)}%`;
    console.log(`${title}: first ${share(1)}, in the first five ${share(5)}`);
    const byWords = warnings.filter((message) => message.startsWith("toolSearch"));
    if (byWords.length > 0) console.log(`  ${byWords.length} searches had no embeddings. ${byWords[0]}`);
  } finally {
    await pen.close();
  }
}

console.log(`${tools.length} tools, ${queries.length} queries`);
await measure("By words", {});
if (values.url) await measure(`With ${values.model}`, { embeddings: { ...values } });
