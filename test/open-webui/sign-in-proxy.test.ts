// Links for any other front end: oauth2-proxy stands before the gateway, and says who has signed in at the issuer.
import { expect, test } from "vitest";
import { freePort } from "../../scripts/support/free-port.mjs";
import { clientAt, obedientModel, Talk } from "../chat/talk.ts";
import { newContext, useBrowser } from "../inspector/browser.ts";
import { CLIENT_SECRET, startIssuer } from "../support/issuer.ts";
import { served } from "../support/served.ts";
import { startProgram } from "./programs.ts";

useBrowser();

test("a link leads through the sign-in to the file, for its user alone", async () => {
  const proxy = `http://127.0.0.1:${await freePort()}`;
  const issuer = await startIssuer();
  issuer.allow(`${proxy}/oauth2/callback`);
  const { url, keyFor } = await served({
    upstream: obedientModel().upstream,
    code: true,
    publicUrl: proxy,
    fileLinks: { "*": { userUrl: `${proxy}/oauth2/userinfo`, userField: "user" } },
  });
  const flags = {
    "http-address": new URL(proxy).host,
    upstream: `${url}/download`,
    provider: "oidc",
    "oidc-issuer-url": issuer.url,
    // The issuer's people have no addresses.
    "oidc-email-claim": "sub",
    "email-domain": "*",
    "client-id": "secret",
    "client-secret": CLIENT_SECRET,
    "code-challenge-method": "S256",
    "redirect-url": `${proxy}/oauth2/callback`,
    "cookie-secret": "0".repeat(32),
    "cookie-secure": false,
    "skip-provider-button": true,
  };
  const args = Object.entries(flags).map(([name, value]) => `--${name}=${value}`);
  await startProgram("oauth2-proxy", args, `${proxy}/ping`);

  const chat = new Talk(clientAt(url, { apiKey: (await keyFor("acme")).secret }), { user: "ann" });
  const [link] = /http\S+(?=\))/.exec(await chat.say("run open('outputs/a.txt', 'w').write('mine')"));
  async function statusFor(name: string) {
    const page = await (await newContext()).newPage();
    await page.goto(link);
    await page.getByLabel("Name").fill(name);
    const answer = page.waitForResponse(link);
    await page.getByRole("button", { name: "Continue" }).click();
    return (await answer).status();
  }
  expect([await statusFor("ann"), await statusFor("bob")]).toEqual([200, 403]);
});
