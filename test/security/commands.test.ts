import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import Anthropic from "@anthropic-ai/sdk";
import { Agent, fetch } from "undici";
import { expect, test } from "vitest";
import { ADD_TOOL, callpen, folderWith, OWN_FAILURE, refusalOfCommand, SANDBOX, startServe } from "../cli/program.ts";
import { Chat, refusalOf, resultIn } from "../support/messages-client.ts";
import { SLOW } from "../support/slow.ts";

const SCRIPT = [{ code: "print(await add(a=1, b=2, note='\\u202e'))" }, "Done."];

test("over TLS, an operator makes a key, approves a call, revokes the key and checks the log", {
  ...SLOW,
  timeout: 120_000,
}, async () => {
  const config = {
    script: "script.json",
    tools: "tools.mjs",
    hooks: "hooks.mjs",
    policy: [{ tenant: "acme", action: "ask" }],
    tls: { cert: "cert.pem", key: "key.pem" },
  };
  const hooks = "export default { afterCall: ({ result }) => '<' + result + '>' };";
  const cwd = folderWith({ "script.json": SCRIPT, "tools.mjs": ADD_TOOL, "hooks.mjs": hooks, "config.json": config });
  const certificate =
    "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem -subj /CN=test -addext subjectAltName=IP:127.0.0.1";
  execFileSync("openssl", certificate.split(" "), { cwd, stdio: "ignore" });
  const operate = (...args) => callpen(cwd, [...args, "--data-dir", "data"]);

  const { stdout: key } = await operate("keys", "create", "--tenant", "acme");
  expect(key).toMatch(/^cpk_[\da-f]{64}\n$/);
  const { url, stop } = await startServe(cwd, [...SANDBOX, "--config", "config.json", "--data-dir", "data"]);
  expect(url).toMatch(/^https:/);
  const dispatcher = new Agent({ connect: { ca: readFileSync(join(cwd, "cert.pem")) } });
  const client = new Anthropic({
    baseURL: url,
    apiKey: key.trim(),
    authToken: null,
    maxRetries: 0,
    fetch,
    fetchOptions: { dispatcher },
  });
  const reply = new Chat(client).say();

  let waiting = "";
  while (!waiting) waiting = (await operate("approvals", "list")).stdout;
  const [id, tenant, tool, , input] = waiting.trim().split("\t");
  expect([tenant, tool, input]).toEqual(["acme", "add", '{"a":1,"b":2,"note":"\\u202e"}']);
  expect((await operate("approvals", "approve", id)).code).toBe(0);
  expect(resultIn(await reply).stdout).toBe("<3>\n");

  await operate("keys", "revoke", key.trim());
  expect((await refusalOf(client.files.list())).status).toBe(401);
  const head = /"head":"(\S+?)"/.exec((await stop()).stderr)[1];
  const [keys, verified, exported] = await Promise.all([
    operate("keys", "list"),
    operate("audit", "verify", "--head", head),
    operate("audit", "export"),
  ]);
  expect(keys.stdout).toMatch(/^key_\w+\tacme\ttenant\trevoked\t/);
  expect(verified).toMatchObject({ code: 0, stdout: expect.stringContaining(head) });
  expect(exported.stdout).toMatch(/key\.created.*"approved","by":"cli:.*key\.revoked/s);

  writeFileSync(join(cwd, "saved"), `\uFEFF${exported.stdout.replaceAll("\n", "\r\n")}\r\n`);
  writeFileSync(join(cwd, "forged"), exported.stdout.replace('"approved"', '"rejected"'));
  const [saved, forged] = await Promise.all(
    ["saved", "forged"].map((file) => callpen(cwd, ["audit", "verify", "--file", file, "--data-dir", "."])),
  );
  expect(saved.stderr).toContain("only --file is checked");
  expect([saved.stdout, forged.code, forged.stdout]).toEqual([
    verified.stdout,
    1,
    expect.stringContaining("was changed"),
  ]);
});

test("without keys, serve refuses to listen beyond loopback", async () => {
  const args = ["serve", "--script", "script.json", "--host", "0.0.0.0", "--port", "0"];
  expect(await callpen(folderWith({ "script.json": SCRIPT }), args)).toMatchObject({
    code: OWN_FAILURE,
    stdout: "",
    stderr: expect.stringMatching(/Without keys.*only on loopback/),
  });
});

test.for([
  [["keys", "create", "--tenant", "a b"], /--tenant must be/],
  [["audit", "verify", "--data-dir", "typo"], /typo is not a data folder/],
])("%j is refused with the reason", async ([args, reason]) => {
  expect(await refusalOfCommand(folderWith(), args)).toMatch(reason);
});
