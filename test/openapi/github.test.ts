// GitHub's own description, from @octokit/openapi. `.ci/full openapi` fetches it.
import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { hostTool } from "../../orchestrator/tools/define.ts";
import { testPen } from "../support/backends.ts";
import { signatureOf, startCheckingService, toolsOf } from "./services.ts";

const SPEC = process.env.CALLPEN_TEST_GITHUB_OPENAPI;
const read = () => JSON.parse(readFileSync(SPEC, "utf8"));

describe.skipIf(!SPEC)("GitHub's description", { timeout: 600_000 }, () => {
  test("gives a deferred tool for each operation, whose schema compiles and whose signature is bounded", async () => {
    const operations = Object.values(read().paths).flatMap((item) => Object.values(item));
    const { tools, warnings } = await toolsOf(SPEC, { name: "github" });
    expect(operations.length).toBeGreaterThan(1000);
    expect([tools.length, warnings]).toEqual([operations.length, []]);
    for (const tool of tools) {
      expect(tool).toMatchObject({ deferLoading: true, area: expect.stringMatching(/^github: \w/) });
      expect(signatureOf(tool).length, tool.name).toBeLessThan(30_000);
      expect(hostTool(tool).input.check({ "no such keyword": 1 })).toHaveProperty("fault");
    }
  });

  test("the gate takes nearly all the bodies that GitHub gives as examples", async () => {
    const { paths, components } = read();
    const { tools } = await toolsOf(SPEC);
    const results = Object.values(paths)
      .flatMap((item) => Object.values(item))
      .flatMap(({ operationId, requestBody }) => {
        const { input } = tools.find(({ name }) => name === operationId.replaceAll("/", "_"));
        const { check } = hostTool({ name: "t", description: "", input: { ...input, required: [] }, run() {} }).input;
        return Object.values(requestBody?.content?.["application/json"]?.examples ?? {}).map(({ $ref, value }) => {
          const body = $ref ? components.examples[$ref.split("/").at(-1)].value : value;
          return { operationId, ...check({ body }) };
        });
      });
    const refused = results.filter((each) => "fault" in each);
    expect(results.length).toBeGreaterThan(300);
    // These examples break their own schemas, as with a key that lacks its `ssh-rsa`.
    expect(refused).toHaveLength(9);
  });

  test("a script finds operations by search, and pages through a service that checks each request", async () => {
    const issues = Array.from({ length: 230 }, (_, at) => ({ number: at + 1, title: `Issue ${at + 1}` }));
    // The validator cannot compile a `nullable` that has no `type`. Without it, the check is only stricter.
    const definition = JSON.parse(readFileSync(SPEC, "utf8"), function (key, value) {
      return key === "nullable" && !this.type ? undefined : value;
    });
    const service = await startCheckingService(definition, {
      "issues/list-for-repo"({ query }) {
        const [page, size] = [Number(query.page), Number(query.per_page)];
        const link = page * size < issues.length ? { link: `<?page=${page + 1}>; rel="next"` } : {};
        return [issues.slice((page - 1) * size, page * size), 200, link];
      },
      "issues/create": ({ params, requestBody }) => [{ number: 231, repo: params.repo, ...requestBody }, 201],
    });
    const { tools } = await toolsOf(SPEC, { name: "github", baseUrl: service.url });
    const { stdout, stderr } = await (await testPen({ tools, limits: { toolWaitMs: 60_000 } })).run(`
import re
def find(words, route):
    entries = str(search_tools(words)).split("async def ")
    [name] = [entry.split("(")[0] for entry in entries if f"  {route}\\n" in entry]
    return globals()[name]

list_issues = find("list repository issues", "GET /repos/{owner}/{repo}/issues")
create_issue = find("create an issue", "POST /repos/{owner}/{repo}/issues")
issues, page = [], 1
while page:
    reply = json.loads(await list_issues(owner="o", repo="r", state="all", per_page=100, page=page, with_headers=True))
    issues += reply["body"]
    following = re.search(r'page=(\\d+)>; rel="next"', reply["headers"].get("link", ""))
    page = following and int(following[1])
print(await create_issue(owner="o", repo="r", body={"title": f"{len(issues)} issues", "labels": ["count"]}))`);
    expect([stderr, stdout]).toEqual(["", '{"number":231,"repo":"r","title":"230 issues","labels":["count"]}\n']);
    expect([service.received.length, service.faults]).toEqual([4, []]);
    expect((await fetch(`${service.url}/repos/o/r/issues?state=shut`)).status).toBe(400);
  });
});
