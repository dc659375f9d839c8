import { spawnSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { basename, dirname, relative } from "node:path";
import { expect, test } from "vitest";
import { packageFile } from "../../orchestrator/core/package-files.ts";
import { folderWith } from "../cli/program.ts";
import { SLOW } from "../support/slow.ts";

/** From the top down. Those on one line may import each other. */
const LEVELS = [
  ["cli"],
  ["eval"],
  ["index.ts", "pen.ts", "conversation.ts", "mcp", "testing"],
  ["wiring", "config.ts"],
  ["gateway"],
  ["turn"],
  ["upstreams", "skills"],
  ["durable"],
  ["container"],
  ["run"],
  ["gate"],
  ["tools"],
  ["sandbox"],
  ["store", "observe"],
  ["core"],
  ["../protocol"],
];
const FORMS = [
  (path: string) => `import { a } from "${path}";`,
  (path: string) => `import type { B } from "${path}";`,
  (path: string) => `export { c } from "${path}";`,
  (path: string) => `await import("${path}");`,
];

/** What one rule finds in a tree of these files. */
function violationsIn(files: Record<string, string>, rule: string): string[] {
  const config = `import config from ${JSON.stringify(packageFile(".dependency-cruiser.mjs"))};
    export default { ...config, forbidden: config.forbidden.filter(({ name }) => name === "${rule}") };`;
  const cwd = folderWith({ ...files, ".dependency-cruiser.mjs": config });
  const args = ["--output-type=json", ...Object.keys(files)];
  const { stdout } = spawnSync(packageFile("node_modules/.bin/depcruise"), args, { cwd, maxBuffer: 1 << 26 });
  const { violations } = JSON.parse(`${stdout}`).summary;
  return violations.map(({ from, to, rule }) => `${rule.severity}: ${from} ${to}`).sort();
}

test("every file and folder of the orchestrator has its level", () => {
  expect([...readdirSync(packageFile("orchestrator")), "../protocol"].sort()).toEqual(LEVELS.flat().sort());
});

test("the linter refuses every import that points up, and no other", SLOW, () => {
  const places = LEVELS.flatMap((names, level) =>
    names
      .flatMap((name) => (name.endsWith(".ts") ? [name] : [`${name}/a.ts`, `${name}/inner/a.ts`]))
      .map((file) => ({ file: relative(".", `orchestrator/${file}`), level })),
  );
  const importsOf = (from) =>
    places.map((to, index) => {
      const path = `${relative(dirname(from.file), dirname(to.file)) || "."}/${basename(to.file)}`;
      return FORMS[(index + from.level) % FORMS.length](path.replace(/^(?!\.)/, "./"));
    });
  const files = Object.fromEntries(places.map((from) => [from.file, importsOf(from).join("\n")]));
  const upward = places.flatMap((from) =>
    places.filter((to) => to.level < from.level).map((to) => `error: ${from.file} ${to.file}`),
  );
  expect(violationsIn(files, "imports-point-down")).toEqual(upward.sort());
});

test("it refuses a circle, even one of types alone", SLOW, () => {
  const files = { "a.ts": 'import type { B } from "./b.ts";', "b.ts": 'import type { A } from "./a.ts";' };
  expect(violationsIn(files, "no-circles")).toEqual(["error: a.ts b.ts"]);
});

test("it refuses an import of the package by its own name", SLOW, () => {
  const files = { "a.ts": 'import "callpen"; import "callpen/testing";' };
  expect(violationsIn(files, "no-import-of-callpen")).toEqual(["error: a.ts callpen", "error: a.ts callpen/testing"]);
});
