// The page before an admin API whose state the test sets, on a clock that the test moves.
import { Hono } from "hono";
import { expect, onTestFinished, test } from "vitest";
import { inspectorRoutes } from "../../orchestrator/gateway/inspector/routes.ts";
import { listen } from "../../orchestrator/gateway/listener.ts";
import { SLOW } from "../support/slow.ts";
import { openInspector, pageTest, signIn, textOf, useBrowser } from "./browser.ts";

useBrowser();

const approval = (id: string, input = {}) => {
  return { id, tenant: "shop", runId: "run_1", tool: id, input, expiresAt: new Date(Date.now() + 60_000) };
};
const run = (id: string, fields = {}) => ({
  ...{ id, tenant: id, containerId: "c", kind: "python", startedAt: new Date(), outcome: "running" },
  ...{ callCount: 0, toolBytes: 0, outputBytes: 0, code: "pass", stdout: "", stderr: "", calls: [], ...fields },
});

async function inspect(initial, options?) {
  const state = { runs: [], approvals: [], posted: [], failWith: 0, ...initial };
  const app = new Hono()
    .route("/inspector", inspectorRoutes())
    .use(async (c, next) => (state.failWith ? c.json({ error: { message: "No." } }, state.failWith) : next()))
    .get("/admin/runs", (c) => c.json({ data: state.runs }))
    .get("/admin/runs/:id", (c) => c.json(state.runs.find(({ id }) => id === c.req.param("id"))))
    .get("/admin/approvals", (c) => c.json({ data: state.approvals }))
    .post("/admin/approvals/:id/:verb", (c) => {
      state.posted.push(c.req.param());
      return c.json({}, state.approvals.some(({ id }) => id === c.req.param("id")) ? 200 : 404);
    });
  const { url, close } = await listen(async (request) => app.fetch(request), 0);
  onTestFinished(close);
  const { page } = await openInspector(url, options);
  await page.clock.install();
  await page.clock.pauseAt(Date.now() + 60_000);
  await signIn(page, "dummy");
  await page.getByRole("heading", { name: "Runs" }).waitFor();
  /** Moves the clock on until the page shows what is expected. */
  const soon = (selector: string) =>
    expect.poll(() => page.clock.runFor(1000).then(() => page.locator(selector).allTextContents()));
  return { page, state, soon };
}

pageTest("no card moves under the pointer, and one that has just appeared or moved ignores a click", SLOW, async () => {
  const { page, state, soon } = await inspect({ approvals: [approval("first"), approval("second")] });
  const places = () => page.locator(".approval .primary").evaluateAll((all) => all.map((each) => each.offsetTop));
  const before = await places();
  const { x, y } = await page.locator(".approval .primary").first().boundingBox();
  const click = () => page.mouse.click(x + 5, y + 5);
  await click();

  state.approvals = [approval("second"), approval("third")];
  await soon(".settled h3").toEqual(["first"]);
  await page.clock.runFor(10_000);
  state.approvals.push(approval("fourth"));
  await soon(".approval h3").toEqual(["first", "second", "third", "fourth"]);
  expect((await places()).slice(0, 2)).toEqual(before);
  await click();

  await page.mouse.move(0, 0);
  // In steps too short to arm a card that has just moved.
  await expect.poll(() => page.clock.runFor(250).then(places)).toHaveLength(3);
  await click();
  await page.clock.runFor(1000);
  expect(state.posted).toEqual([]);
  await click();
  await textOf(page, ".settled .state").toBe("Approved");
  expect(state.posted).toEqual([{ id: "second", verb: "approve" }]);
});

pageTest("a decision that failed or came too late is not shown as made", SLOW, async () => {
  const { page, state } = await inspect({ approvals: [approval("refund")] });
  await page.clock.runFor(900);
  state.failWith = 500;
  await page.getByRole("button", { name: "Approve" }).click();
  await textOf(page, ".state").toBe("Failed. Try again.");
  Object.assign(state, { failWith: 0, approvals: [] });
  await page.getByRole("button", { name: "Approve" }).click();
  await textOf(page, ".state").toBe("No longer pending");
});

pageTest("a refresh keeps the chosen run, the focus, the selected text and the scroll", SLOW, async () => {
  const code = "print(1)\n".repeat(200);
  const { page, state, soon } = await inspect({ runs: [run("run_2"), run("run_1", { code })] });
  await page.getByRole("button", { name: "run_1" }).click();
  await textOf(page, "#code").toBe(code);
  await page.locator("#code").evaluate((pre) => {
    getSelection().setBaseAndExtent(pre.firstChild, 0, pre.firstChild, 5);
    pre.scrollTop = 300;
  });
  state.runs = [run("run_3"), run("run_2"), run("run_1", { code, outcome: "finished", stdout: "done" })];
  await soon("#stdout").toEqual(["done"]);
  const kept = await page.evaluate(() => [
    document.activeElement.querySelector("b").textContent,
    String(getSelection()),
    document.getElementById("code").scrollTop,
  ]);
  expect(kept).toEqual(["run_1", "print", 300]);
});

pageTest("an outage is shown and outlasted, and a revoked key clears the page", SLOW, async () => {
  const { page, state, soon } = await inspect({ runs: [run("run_1")] });
  state.failWith = 503;
  await soon("#connection").toEqual(["Error 503. Retrying."]);
  state.failWith = 0;
  await soon("#connection").toEqual([""]);
  state.failWith = 401;
  await soon("#sign-in-fault").toEqual(["That key is wrong or has been revoked."]);
  expect(await page.content()).not.toContain("run_1");
});

pageTest("at 400 pixels, long names and inputs need no sideways scrolling", SLOW, async () => {
  const long = "w".repeat(300);
  const call = { id: 1, tool: long, input: long, status: "refused", error: long, startMs: 0, resultBytes: 0 };
  const scene = { runs: [run(long, { code: long, calls: [call] })], approvals: [approval(long, { long })] };
  const { page } = await inspect(scene, { viewport: { width: 400, height: 800 } });
  await textOf(page, "#code").toBe(long);
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBeLessThanOrEqual(400);
});

test("only the page's own files are served, and none may be framed", async () => {
  const app = new Hono().route("/inspector", inspectorRoutes());
  const policy = (await app.request("/inspector")).headers.get("content-security-policy");
  expect(policy).toMatch(/^default-src 'none'.*frame-ancestors 'none'/);
  expect((await app.request("/inspector/")).headers.get("location")).toBe("../inspector");
  for (const path of ["..%2Froutes.ts", "missing.js", "main.js/more"]) {
    expect((await app.request(`/inspector/${path}`)).status).toBe(404);
  }
});
