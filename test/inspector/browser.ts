// Real Chromium, from the PATH. `npm test` does not need it, but CI does.
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { type Browser, type BrowserContextOptions, chromium, type Page } from "playwright-core";
import { afterAll, expect, onTestFinished, test } from "vitest";

const NO_BACKGROUND_NETWORK = [
  "--disable-gpu",
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
  "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];
const MISSING = "Not tested: the inspector's page. Put chromium on the PATH.";

const executablePath = (process.env.PATH ?? "")
  .split(delimiter)
  .flatMap((folder) => ["chromium", "chromium-browser"].map((name) => join(folder, name)))
  .find(existsSync);
let browser: Browser | undefined;

if (!executablePath && process.env.CI) throw new Error(MISSING);
// Not through the console, which Vitest hides for a file whose tests are all skipped.
if (!executablePath) process.stderr.write(`${MISSING}\n`);

export const pageTest = test.skipIf(!executablePath);

/** Call it at the top of a file. The first test that opens a page starts the browser. */
export function useBrowser() {
  afterAll(async () => {
    await browser?.close();
    browser = undefined;
  });
}

export async function newContext(options: BrowserContextOptions = {}) {
  browser ??= await chromium.launch({ executablePath, args: NO_BACKGROUND_NETWORK });
  return browser.newContext({ viewport: { width: 1280, height: 800 }, ...options });
}

/** The test fails if the page throws, or asks any other origin for anything. */
export async function openInspector(url: string, options: BrowserContextOptions = {}) {
  const context = await newContext(options);
  const page = await context.newPage();
  const requested: string[] = [];
  const faults: string[] = [];
  context.on("request", (request) => requested.push(request.url()));
  page.on("pageerror", (error) => faults.push(error.message));
  onTestFinished(async () => {
    await context.close();
    expect([...faults, ...requested.filter((each) => new URL(each).origin !== url)]).toEqual([]);
  });
  await page.goto(`${url}/inspector`);
  return { page, requested };
}

export async function signIn(page: Page, key: string): Promise<void> {
  await page.getByLabel("Admin key").fill(key);
  await page.getByRole("button", { name: "Sign in" }).click();
}

export const textOf = (page: Page, selector: string) => expect.poll(() => page.locator(selector).textContent());
