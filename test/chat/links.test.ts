// Links to the files that code made, and whom they open for. `test/open-webui` has the same with real front ends.
import { once } from "node:events";
import { createServer } from "node:http";
import { afterAll, expect, test } from "vitest";
import { configSchema } from "../../orchestrator/cli/config-file.ts";
import { DAY_MS } from "../../orchestrator/core/quotas.ts";
import { freePort } from "../../scripts/support/free-port.mjs";
import { folderWith, SANDBOX, startServe } from "../cli/program.ts";
import { sharedGateway } from "../doors/gateways.ts";
import { skipAhead } from "../store/databases.ts";
import { testPen } from "../support/backends.ts";
import { tempFolder } from "../support/child.ts";
import { startIssuer } from "../support/issuer.ts";
import { recordLogs } from "../support/logs.ts";
import { served } from "../support/served.ts";
import { clientAt, obedientModel, Talk } from "./talk.ts";

const PUBLIC_URL = "https://callpen.example/prefix";
const WRITE = "open('outputs/a.txt', 'w').write('mine')";
const SECRET = "dummy-session";

/** By the name in the cookie: how a front end answers. Any other name is a user who is signed in. */
const ANSWERS = {
  out: [401, '{"detail": "Not authenticated"}'],
  moved: [302, ""],
  empty: [200, "null"],
  page: [200, `<html>${SECRET}`],
  broken: [500, SECRET],
};
const asked = [];
const frontEnd = createServer(({ url, headers }, response) => {
  asked.push({ url, headers });
  const name = decodeURIComponent(/token=([^.]*)/.exec(headers.cookie)?.[1] ?? "out");
  const [status, body] = ANSWERS[name] ?? [200, JSON.stringify({ id: name, token: SECRET, user: { number: 7 } })];
  response.writeHead(status, { location: "/elsewhere" }).end(body);
});
await once(frontEnd.listen(0, "127.0.0.1"), "listening");
afterAll(() => void frontEnd.close().closeAllConnections());
const userUrl = `http://127.0.0.1:${frontEnd.address().port}/me`;

const model = obedientModel();
const { logger, lines } = recordLogs();
const gateway = sharedGateway(async () => ({
  upstream: model.upstream,
  code: true,
  publicUrl: PUBLIC_URL,
  fileLinks: {
    "*": { anyone: true },
    unset: {},
    chat: { userUrl },
    numbered: { userUrl, userField: "user.number", publicUrl: "https://other.example/" },
    down: { userUrl: `http://127.0.0.1:${await freePort()}` },
  },
  logger,
}));

const browserOf = (name) => ({ cookie: `theme=dark; token=${encodeURIComponent(name)}.${SECRET}` });
const programOf = ({ secret }, user) => ({
  authorization: `Bearer ${secret}`,
  ...(user && { "x-callpen-user": user }),
});

/** Has a file made in a chat. `open` gives the file's text, or the status and message of the refusal. */
async function linkIn(url, fields, client = {}) {
  const text = await new Talk(clientAt(url, client), fields).say(`run ${WRITE}`);
  const link = new URL(/http\S+(?=\))/.exec(text)[0]);
  async function open(headers = {}, at = url) {
    const response = await (client.fetch ?? fetch)(`${at}/download${link.search}`, { headers });
    return response.ok ? response.text() : `${response.status} ${(await response.json()).error.message}`;
  }
  return { link, open };
}

async function linkOf(tenant, user) {
  const { url, keyFor } = await gateway();
  const key = await keyFor(tenant);
  return { key, keyFor, ...(await linkIn(url, { user }, { apiKey: key.secret })) };
}

test("a link opens in each browser of its user, and in nobody else's", async () => {
  const { open, key } = await linkOf("chat", "张 ann");
  asked.length = 0;
  expect(await open({ ...browserOf("张 ann"), "x-secret": "1" })).toBe("mine");
  expect(asked).toMatchObject([{ url: "/me", headers: browserOf("张 ann") }]);
  expect(asked[0].headers).not.toHaveProperty("x-secret");
  // A sign-in proxy may add a token of its own.
  expect(await open({ ...browserOf("张 ann"), authorization: "Bearer of-a-proxy" })).toBe("mine");

  expect(await open(browserOf("bob"))).toBe("403 This link is somebody else's.");
  expect(await open({ ...browserOf("bob"), ...programOf(key) })).toMatch(/^403 /);
  // A program, with a load balancer's cookie, and the name as curl sends it.
  expect(await open({ cookie: "route=a", ...programOf(key, Buffer.from("张 ann").toString("latin1")) })).toBe("mine");
  expect(await open()).toMatch(/^401 Sign in.*publicUrl/);
});

test("a front end that names nobody opens nothing, and its answer and the cookies are not passed on", async () => {
  const { open } = await linkOf("chat", "ann");
  const down = await linkOf("down", "ann");
  asked.length = 0;
  const refusals = await Promise.all([
    ...Object.keys(ANSWERS).map((name) => open(browserOf(name))),
    down.open(browserOf("ann")),
  ]);
  expect(refusals).toEqual(
    [/^401 Sign in.*401/, /^401 Sign in.*302/, /^401 .*`id`/, /^502 .*JSON/, /^502 .*500/, /^502 .*ECONNREFUSED/].map(
      (pattern) => expect.stringMatching(pattern),
    ),
  );
  expect(asked.map(({ url }) => url)).toEqual(Array(5).fill("/me"));
  expect(lines).toContainEqual(expect.objectContaining({ tenant: "down", reason: refusals.at(-1).slice(4) }));
  expect(JSON.stringify([lines, refusals])).not.toContain(SECRET);
});

test("the cookies go through no outbound proxy", async () => {
  // A loopback address never takes the proxy, so the front end gets a name. It stands in for the proxy too.
  const config = { fileLinks: { "*": { userUrl: userUrl.replace("127.0.0.1", "chat.test") } } };
  const names = `const dns = require("node:dns"), { lookup } = dns;
    dns.lookup = (_name, ...rest) => lookup("127.0.0.1", ...rest);`;
  const env = { HTTP_PROXY: new URL(userUrl).origin, NODE_OPTIONS: "--require ./names.cjs" };
  const folder = folderWith({ "names.cjs": names, "callpen.json": config, "script.json": [{ code: WRITE }, "Made."] });
  const flags = [...SANDBOX, "--code", "--config", "callpen.json", "--script", "script.json"];
  const { url, stop } = await startServe(folder, flags, { env });
  asked.length = 0;
  expect(await (await linkIn(url, { user: "ann" })).open(browserOf("ann"))).toBe("mine");
  // A proxy is sent the whole URL.
  expect(asked).toMatchObject([{ url: "/me" }]);
  await stop();
});

test("a tenant has its own address and field", async () => {
  const { link, open } = await linkOf("numbered", "7");
  expect(link.origin + link.pathname).toBe("https://other.example/download");
  expect(await open(browserOf("ann"))).toBe("mine");
});

test("a program needs a key of the tenant, and the user's name", async () => {
  const { open, key, keyFor } = await linkOf("unset", "ann");
  expect(await (await linkOf("unset", "josé")).open(programOf(key, "josé"))).toBe("mine");
  expect(await open(programOf(key, "ann"))).toBe("mine");
  const others = [
    {},
    { ...browserOf("ann"), "x-callpen-user": "ann" },
    programOf({ secret: "cpk_guess" }, "ann"),
    programOf(key),
    programOf(key, "bob"),
    programOf(await keyFor("chat"), "ann"),
    programOf(await keyFor("unset", true), "ann"),
  ];
  const refusals = await Promise.all(others.map((headers) => open(headers)));
  expect(refusals.map((refusal) => refusal.slice(0, 3)).join(" ")).toBe("401 401 401 403 403 403 403");
  expect(refusals[0]).toMatch(/fileLinks.*x-callpen-user/);
});

test("a link is open to its holder only with `anyone`, or with neither a user nor a front end", async () => {
  expect(await (await linkOf("constructor", "ann")).open()).toBe("mine");
  expect(await (await linkOf("unset")).open()).toBe("mine");
  const { open, key } = await linkOf("chat");
  expect(await open()).toMatch(/^401 /);
  expect(await open(browserOf("ann"))).toMatch(/^403 .*named no user/);
  expect(await open(programOf(key))).toBe("mine");
});

test("a verified user's link opens by that user's token or cookie, and by no key", async () => {
  const issuer = await startIssuer();
  const options = { upstream: model.upstream, code: true, oidc: issuer.config, fileLinks: { shop: { userUrl } } };
  const { url, keyFor } = await served({ ...options, storage: "memory" });
  const [ann, bob] = [await issuer.tokenFor("ann"), await issuer.tokenFor("bob")];
  const { open } = await linkIn(url, { user: "bob" }, { apiKey: ann });
  expect([await open(programOf({ secret: ann })), await open(browserOf("ann"))]).toEqual(["mine", "mine"]);
  for (const other of [programOf({ secret: bob }, "ann"), programOf(await keyFor("shop"), "ann"), browserOf("bob")])
    expect(await open(other)).toMatch(/^403 /);
});

test("a link keeps its user over a restart, and without keys no header stands in for the front end", async () => {
  const options = { upstream: model.upstream, code: true, dataDir: tempFolder(), fileLinks: { "*": { userUrl } } };
  const first = await served(options);
  const { open } = await linkIn(first.url, {}, { defaultHeaders: { "x-openwebui-user-id": "ann" } });
  await first.close();
  const { url } = await served(options);
  expect(await open(browserOf("ann"), url)).toBe("mine");
  expect(await open(browserOf("bob"), url)).toMatch(/^403 /);
  expect(await open(programOf({ secret: "any" }, "ann"), url)).toMatch(/^401 /);
});

test("the library opens a link unless its caller names another user", async () => {
  const { fetch } = await testPen({ upstream: model.upstream, code: true });
  const { open } = await linkIn("http://pen", { user: "ann" }, { fetch });
  expect([await open(), await open({ "x-callpen-user": "ann" })]).toEqual(["mine", "mine"]);
  expect(await open({ "x-callpen-user": "bob" })).toMatch(/^403 /);
});

test.for([
  [{ userUrl, anyone: true }, "cannot open links to anyone"],
  [{ userUrl: "chat:8080/me" }, "must start with http"],
  [userUrl, "must be the entry of a tenant"],
  [{ userField: "email" }, "needs userUrl"],
  [{ userUrl: "http://ann:secret@127.0.0.1/me" }, "no user or password"],
  [{ publicUrl: "https://chat.example/?a=1" }, "no query"],
])("the entry %j is refused", ([entry, reason]) => {
  expect(() => configSchema(".").parse({ fileLinks: { "*": entry } })).toThrow(reason);
});

test("a link opens one file until it expires, and reaches neither the log nor the model", async () => {
  const { url, keyFor } = await gateway();
  const chat = new Talk(clientAt(url, { apiKey: (await keyFor("chat")).secret }), { user: "ann" });
  const write = "run x = 1\nfor name in ['a](b).png', 'page.svg']: open('outputs/' + name, 'w').write(name)";
  const text = await chat.say(write);
  const [image, page] = text.match(/https:\S+(?=\))/g);
  expect(text).toBe(`[files handed to the user: 2]\n\n![a\\]\\(b\\).png](${image})\n\n[page.svg](${page})`);
  const open = (link) => fetch(link.replace(PUBLIC_URL, url), { headers: browserOf("ann") });
  const [shown, saved] = [await open(image), await open(page)];
  expect([await shown.text(), await saved.text()]).toEqual(["a](b).png", "page.svg"]);
  expect([shown, saved].map(({ headers }) => headers.get("content-disposition").split(";")[0])).toEqual([
    "inline",
    "attachment",
  ]);
  expect(saved.headers.get("content-security-policy")).toBe("sandbox");
  asked.length = 0;
  expect([(await open(image.slice(0, -1))).status, asked]).toEqual([404, []]);

  expect(await chat.say("run print(x)")).toBe("1");
  await chat.fork(2, { user: "stranger" }).say(`Give this a title: ${text}`);
  const token = new URL(image).searchParams.get("token");
  expect(lines.some(({ path }) => path === "/download")).toBe(true);
  expect(JSON.stringify([lines, model.requests])).not.toContain(token);

  skipAhead(8 * DAY_MS);
  expect((await open(image)).status).toBe(404);
});
