import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, inject, test } from "vitest";
import { ledger } from "../../examples/spreadsheet/tools.mjs";
import { bareEnvironment } from "../../scripts/support/serve.mjs";
import { backendNamed, testPen } from "../support/backends.ts";
import { tempFolder } from "../support/child.ts";
import { py } from "../support/python.ts";
import { SLOW } from "../support/slow.ts";

const FOLDER = "examples/spreadsheet";
// The example takes what `auto` finds.
const chosen = backendNamed("docker") ?? backendNamed("bubblewrap");
const hasLibraries = inject("dataBackends").some(({ name }) => name === chosen?.name);

test.runIf(hasLibraries)("the workbook holds the ledger's sums beside the uploaded targets", SLOW, async () => {
  const out = tempFolder();
  const { stdout } = await promisify(execFile)(process.execPath, [`${FOLDER}/main.mjs`, out], {
    env: bareEnvironment(),
  });
  expect(stdout).toContain("scripted model");
  expect(readFileSync(join(out, "chart.png")).toString("latin1", 1, 4)).toBe("PNG");

  const read = py`
    from openpyxl import load_workbook
    print(json.dumps([list(load_workbook(f"inputs/{name}.xlsx").active.values)[1:] for name in ("targets", "report")]))`;
  const files = [`${FOLDER}/targets.xlsx`, join(out, "report.xlsx")];
  const [targets, report] = JSON.parse((await (await testPen({}, chosen)).run(read, { files })).stdout);
  const inQuarter = ledger.filter(({ date }) => /^2025-0[789]/.test(date));
  const expected = targets
    .map(([id, store, target]) => {
      const sales = inQuarter.reduce((sum, { store_id, cents }) => sum + (store_id === id ? cents : 0), 0) / 100;
      return [id, store, target, sales, sales - target, sales / target];
    })
    .sort((a, b) => b[5] - a[5]);
  expect(expected).toHaveLength(8);
  expect(report).toEqual(
    expected.map((row) => row.map((cell) => (typeof cell === "number" ? expect.closeTo(cell, 6) : cell))),
  );
});
