// These run the build, as a user does. `npm test` makes it first.
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { beforeAll, expect, test } from "vitest";
import { openDatabase } from "../../examples/budget-check/database.mjs";
import { sampleEnvironment } from "../support/backends.ts";

const FOLDER = "examples/budget-check";
const IN_QUARTER = "date >= '2025-07-01' AND date < '2025-10-01'";

const db = openDatabase();
const rows = (sql: string): unknown[][] => db.prepare(sql).raw().all();

const overBudget = rows(`
  SELECT employees.id, sum(cents) AS spent, quarterly_cents
  FROM expenses JOIN employees ON employees.id = employee_id JOIN budgets USING (level)
  WHERE status = 'approved' AND ${IN_QUARTER}
  GROUP BY employees.id HAVING spent > quarterly_cents ORDER BY employees.id`);

async function node(...args: string[]): Promise<string> {
  return (await promisify(execFile)(process.execPath, args, { env: sampleEnvironment() })).stdout;
}

function findingsIn(text: string): unknown[][] {
  const digits = (amount = "") => Number(amount.replace(/\D/g, ""));
  const lines = [...text.matchAll(/(E-\d+) spent (\S+) of (\S+)/g)];
  return lines.map(([, id, spent, budget]) => [id, digits(spent), digits(budget)]);
}

let printed: string;
beforeAll(async () => {
  printed = await node(`${FOLDER}/main.mjs`);
});

test("the data has 20 employees, thousands of expenses, and some but not all over budget", () => {
  expect(rows("SELECT count(*) FROM employees")).toEqual([[20]]);
  expect(rows(`SELECT id FROM expenses WHERE ${IN_QUARTER}`).length).toBeGreaterThan(2000);
  expect(overBudget.length).toBeGreaterThan(1);
  expect(overBudget.length).toBeLessThan(20);
});

test("the printed answer is what SQL finds, and is labelled as scripted", () => {
  expect(findingsIn(printed)).toEqual(overBudget);
  expect(printed).toMatch(new RegExp(`Answer .*scripted.*\\n  ${overBudget.length} employees went over budget`));
});

test("the tools return every expense, and the model gets about as much as the script printed", () => {
  const figure = (pattern: RegExp) => Number(pattern.exec(printed)?.[1]?.replaceAll(",", ""));
  const expenses = db.prepare(`SELECT id, date, category, cents, status FROM expenses WHERE ${IN_QUARTER}`).all();
  const expenseBytes = JSON.stringify(expenses).length;
  const findingBytes = printed.match(/E-\d+ spent .*\n/g)?.join("").length ?? 0;
  expect(figure(/([\d,]+) returned by/) / expenseBytes).toBeCloseTo(1, 1);
  expect(figure(/([\d,]+) reached the model/)).toBeGreaterThanOrEqual(findingBytes);
  expect(figure(/in a request of ([\d,]+)/)).toBeLessThan(expenseBytes / 20);
});

test("callpen run gives the same findings from the script and the tools", async () => {
  const cli = "dist/orchestrator/cli/main.js";
  const output = await node(cli, "run", `${FOLDER}/over_budget.py`, "--tools", `${FOLDER}/tools.mjs`);
  expect(findingsIn(output)).toEqual(overBudget);
});
