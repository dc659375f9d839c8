// Scripts in real sandboxes, against a service that checks each request with a library that is not ours.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { loadConfig } from "../../orchestrator/cli/config-file.ts";
import { sourcesOfFlags } from "../../orchestrator/cli/openapi-settings.ts";
import { packageFile } from "../../orchestrator/core/package-files.ts";
import { callpen, folderWith, SANDBOX } from "../cli/program.ts";
import { testPen } from "../support/backends.ts";
import { SLOW } from "../support/slow.ts";
import {
  content,
  documentOf,
  oneOperation,
  sendJson,
  startCheckingService,
  startService,
  TOKEN,
  toolsOf,
} from "./services.ts";

const PETS = packageFile("node_modules/@readme/oas-examples/3.0/json/petstore-expanded.json");

test("a script finds an operation by search and calls it as the document says, and one rule asks before writes", async () => {
  const pets = [
    { id: 1, name: "Rex", tag: "a b" },
    { id: 2, name: "Tom", tag: "c&d" },
    { id: 3, name: "Bo", tag: "e" },
  ];
  const service = await startCheckingService(JSON.parse(readFileSync(PETS, "utf8")), {
    findPets: ({ query }) => [pets.filter(({ tag }) => query.tags.includes(tag)).slice(0, query.limit)],
    addPet: ({ requestBody }) => [{ id: 4, ...requestBody }],
    "find pet by id": () => [{ message: "No such pet" }, 404],
  });
  const { tools } = await toolsOf(PETS, { name: "shop", baseUrl: service.url, deferLoading: true });
  const asked = [];
  const hooks = { approve: ({ tool }) => asked.push(tool) > 0 };
  const policy = [
    { method: "DELETE", action: "deny" },
    { readOnly: false, action: "ask" },
  ];
  const { stdout, stderr } = await (await testPen({ tools, policy, hooks })).run(`
found = str(search_tools("pet"))
print("shop_findPets(" in found, "shop_deletePet" in found)
print([pet["name"] for pet in json.loads(await shop_findPets(tags=["a b", "c&d"], limit=5))])
print(await shop_addPet(body={"name": "Zoë"}))
print(await shop_find_pet_by_id(id=9))
for call in (shop_addPet(body={"tag": 1}), shop_deletePet(id=1)):
    try: await call
    except Exception as error: print(type(error).__name__)`);
  expect([stderr, ...stdout.split("\n")]).toEqual([
    "",
    "True False",
    "['Rex', 'Tom']",
    '{"id":4,"name":"Zoë"}',
    'Error: HTTP 404: {"message":"No such pet"}',
    "ValueError",
    "PermissionError",
    "",
  ]);
  expect([asked, service.received.length, service.faults]).toEqual([["shop_addPet"], 3, []]);
  // The service does refuse what the document forbids.
  expect((await fetch(`${service.url}/pets?limit=many`)).status).toBe(400);
});

test("two users' gathered calls each carry that user's token, and one who has none does not get the operator's", async () => {
  const answer = async ({ url, headers: { authorization = "" } }, response) => {
    // So that the answers overtake each other.
    await sleep(30 - Number(url.split("/").at(-1)) * 3);
    sendJson(response, `${/^Bearer (\w+)/.exec(authorization)?.[1]}: ${authorization}`);
  };
  const source = { headers: { Authorization: `Bearer ${TOKEN}` }, forwardHeaders: { Authorization: "x-user-token" } };
  const { tool, received } = await oneOperation({}, { path: "/{n}", answer, ...source });
  const pen = await testPen({ tools: [tool] });
  const code = "print(*set(await asyncio.gather(*(op(n=str(n)) for n in range(10)))))";
  const runAs = (user: string) =>
    pen.run(code, { user, headers: { "x-user-token": `Bearer ${user}.secret-0123456789`, "x-other": "1" } });
  const results = await Promise.all([runAs("ann"), runAs("bob"), pen.run(code)]);
  expect(results.map(({ stdout }) => stdout.trim())).toEqual([
    '"ann: Bearer [redacted]"',
    '"bob: Bearer [redacted]"',
    '"undefined: "',
  ]);
  expect(received.filter(({ headers }) => headers["x-user-token"] ?? headers["x-other"])).toEqual([]);
});

test("in the plain style, bytes go up and come back", SLOW, async () => {
  const zip = content({ type: "string", format: "binary" }, "application/zip");
  const answer = ({ body }, response) => response.writeHead(200, { "content-type": "application/zip" }).end(body);
  const { tool } = await oneOperation({ requestBody: zip, responses: { 200: zip } }, { method: "put", answer });
  const pen = await testPen({ tools: [tool], style: "plain" });
  const code = `import base64\ndata = bytes(range(256))\nprint(op({"base64": base64.b64encode(data).decode()}) == data)`;
  expect(await pen.run(code)).toMatchObject({ stdout: "True\n", stderr: "" });
});

test("the config's paths are relative to it, and the flag has a name, a document and a base URL", async () => {
  const folder = folderWith({ "c.yaml": "openapi:\n  a: { spec: a.yaml }\n  b: { spec: 'http://127.0.0.1:1/b' }\n" });
  expect((await loadConfig(join(folder, "c.yaml"))).openapi).toMatchObject({
    a: { name: "a", spec: join(folder, "a.yaml") },
    b: { name: "b", spec: "http://127.0.0.1:1/b" },
  });
  const flags = ["a=@scope/a.yaml@http://127.0.0.1:1/v1", "http://127.0.0.1:1/b?format=json"];
  expect(Object.values(sourcesOfFlags(flags))).toMatchObject([
    { name: "a", spec: "@scope/a.yaml", baseUrl: "http://127.0.0.1:1/v1" },
    { name: undefined, spec: flags[1], baseUrl: undefined },
  ]);
});

test("`callpen run` takes sources from the flag and the config, and prints their warnings", SLOW, async () => {
  const { url } = await startService((request, response) =>
    sendJson(response, [request.url, request.headers["x-shop"]]),
  );
  const folder = folderWith({
    "api.json": documentOf({ "/t": { get: { operationId: "list" }, trace: {} } }),
    "c.json": { openapi: { b: { spec: "api.json", baseUrl: `${url}/b`, headers: { "x-shop": `\${SHOP}` } } } },
    "s.py": "print(await a_list(), await b_list())",
  });
  const args = ["run", "s.py", ...SANDBOX, "--config", "c.json", "--openapi", `a=api.json@${url}/a`];
  const { stdout, stderr } = await callpen(folder, args, { env: { SHOP: "oslo" } });
  expect(stdout).toBe('["/a/t",null] ["/b/t","oslo"]\n');
  expect(stderr).toContain('warning: OpenAPI source "a": TRACE /t is left out');
});
