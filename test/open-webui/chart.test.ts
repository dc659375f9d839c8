// Open WebUI from PyPI in real Chromium, set up as docs/chat.md says.
import { expect, inject, onTestFinished, test } from "vitest";
import { scriptedUpstream } from "../../orchestrator/testing/index.ts";
import { freePort } from "../../scripts/support/free-port.mjs";
import { approvalsAt } from "../doors/gateways.ts";
import { newContext, useBrowser } from "../inspector/browser.ts";
import { served } from "../support/served.ts";
import { tool } from "../support/tools.ts";
import { signIn, signOut, startOpenWebUi } from "./open-webui.ts";

const CHART = `import matplotlib.pyplot as plt
sales = json.loads(await get_sales())
plt.figure(figsize=(4, 2.5), dpi=100)
plt.bar(list(sales), list(sales.values()))
plt.savefig("outputs/sales.png")
print(max(sales, key=sales.get))`;

const STEPS = [
  { text: "I will draw them.", code: CHART },
  ({ output }) => `The best region is ${output.split("\n")[0]}.`,
  // The second function is one of Open WebUI's own tools.
  { code: "now = await get_current_timestamp()\nprint(sum(sales.values()), 'current_timestamp' in now)" },
  ({ output }) => `The total is ${output.trim()}.`,
];

useBrowser();

test("a question leads to an approved host call and a chart that only the asker can open, and the variables last", async () => {
  const asked = [];
  const upstream = scriptedUpstream(
    STEPS.map((step) => (turn) => {
      asked.push(turn.request);
      if (JSON.stringify(turn.request.messages).includes("### Task:")) return '{"title": "Sales by region"}';
      return typeof step === "function" ? step(turn) : step;
    }),
  );
  let calls = 0;
  const webUi = `http://127.0.0.1:${await freePort()}`;
  const { url, keyFor } = await served({
    upstream,
    code: true,
    tools: [tool("get_sales", () => ++calls && { North: 12, South: 30, West: 21 })],
    policy: [{ tool: "get_sales", action: "ask" }],
    fileLinks: { acme: { userUrl: `${webUi}/api/v1/auths/` } },
    sandbox: { ...inject("dataBackends")[0].sandbox, warm: 0 },
  });
  const approvals = approvalsAt(url, (await keyFor(undefined, true)).secret);
  await startOpenWebUi(webUi, {
    OPENAI_API_BASE_URL: `${url}/v1`,
    OPENAI_API_KEY: (await keyFor("acme")).secret,
    ENABLE_FORWARD_USER_INFO_HEADERS: "true",
  });

  const page = await (await newContext({ viewport: { width: 1100, height: 1300 } })).newPage();
  page.setDefaultTimeout(120_000);
  onTestFinished(async () => {
    if (process.env.CALLPEN_TEST_SCREENSHOT) await page.screenshot({ path: process.env.CALLPEN_TEST_SCREENSHOT });
  });
  async function ask(question: string) {
    await page.locator("#chat-input").fill(question);
    await page.locator("#send-message-button").click();
  }
  await signIn(page, webUi, "asker");
  await page.getByRole("button", { name: "Okay, Let's Go!" }).click();

  await ask("Chart the sales by region.");
  await page.getByText("Waiting for approval of a tool call.").first().waitFor();
  expect(calls).toBe(0);
  await approvals.decide("approve");
  await page.getByText("The best region is South.").waitFor();
  const chart = page.locator(`img[src^="${url}/download"]`).first();
  await expect.poll(() => chart.evaluate((image) => [image.naturalWidth, image.naturalHeight])).toEqual([400, 250]);
  await page.getByText("Sales by region", { exact: true }).first().waitFor({ state: "attached" });

  await ask("And the total?");
  await page.getByText("The total is 63 True.").waitFor();
  expect(calls).toBe(1);
  expect(JSON.stringify(asked)).not.toMatch(/download\?token|Running Python|The sandbox is new/);

  await page
    .getByText(/^Thought/)
    .first()
    .click();
  await page.getByText("await get_sales()").first().waitFor();

  const link = await chart.getAttribute("src");
  const other = await (await newContext()).newPage();
  const status = async () => (await other.goto(link)).status();
  expect(await status()).toBe(401);
  await signIn(other, webUi, "colleague");
  expect(await status()).toBe(403);
  await signOut(other, webUi);
  // The asker's second device.
  await signIn(other, webUi, "asker");
  expect(await status()).toBe(200);
  await signOut(other, webUi);
  expect(await status()).toBe(401);
});
