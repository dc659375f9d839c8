import { describe, expect, test } from "vitest";
import { limitsSchema } from "../../orchestrator/core/limits.ts";
import { Policy, policySchema } from "../../orchestrator/gate/policy.ts";
import { promptFor, readCodeRequest } from "../../orchestrator/turn/request.ts";
import { directTool } from "../support/messages-client.ts";

const inventory = { python: "3.12", modules: [], extras: [], programs: [] };
const serverTools = { bash: false, editor: false };

/** What a model with `code: true` is asked, and what its code may call. */
async function offered(fields, { policy = [], content = [], ...given } = {}) {
  const rules = new Policy(policySchema.parse(policy));
  const context = {
    ...{ code: true, style: "managed", hostTools: [], hasCallHooks: false, inventory, serverTools },
    ...{ limits: limitsSchema.parse({}), ruleFor: rules.of({ tenant: "default" }).ruleFor, ...given },
  };
  const body = { model: "m", messages: [{ role: "user", content: "Go." }], ...fields };
  const read = await readCodeRequest(body, new Map(), context);
  const { request } = promptFor(read, content);
  const direct = request.tools?.map(({ name }) => name) ?? [];
  return { request, direct, fromCode: read.offer.catalogue.stubs.map(({ name }) => name) };
}

const tool = (name: string, fields = {}) => ({ ...directTool(name), ...fields });
const RECURSIVE = { type: "object", properties: { next: { $ref: "#" } } };
const RAN = [
  { type: "server_tool_use", id: "srvtoolu_1", name: "code_execution", input: { code: "1" } },
  { type: "code_execution_tool_result", tool_use_id: "srvtoolu_1", content: { type: "code_execution_result" } },
];

describe("what code: true offers", () => {
  test("code, to a request with no tools", async () => {
    expect((await offered({})).direct).toEqual(["code_execution"]);
  });

  test("a client's tool in both ways, unless it names its callers or code cannot call it", async () => {
    const tools = [
      tool("plain"),
      tool("exact", { strict: true }),
      tool("own", { allowed_callers: ["direct"] }),
      tool("tree", { input_schema: RECURSIVE }),
      tool("dotted.name"),
    ];
    expect(await offered({ tools })).toMatchObject({
      direct: ["code_execution", "plain", "exact", "own", "tree", "dotted.name"],
      fromCode: ["plain", "exact"],
    });
  });

  test("no way round a rule: a tool that needs approval only from code, and a denied one not at all", async () => {
    const policy = [{ tool: "pay", action: "ask" }, { tool: "wipe", action: "deny" }, { action: "deny" }];
    expect(await offered({ tools: ["pay", "wipe", "other"].map((name) => tool(name)) }, { policy })).toMatchObject({
      direct: ["code_execution", "other"],
      fromCode: ["pay"],
    });
  });

  test.each(["managed", "plain"])("a forced tool directly, in the %s style and under hooks", async (style) => {
    const tool_choice = { type: "tool", name: "answer" };
    const fields = { tools: [tool("answer"), tool("other")], tool_choice };
    const { request, direct, fromCode } = await offered(fields, { style, hasCallHooks: true });
    expect([request.tool_choice, direct.at(-1), fromCode]).toEqual([tool_choice, "answer", ["other"]]);
  });

  test("tool_choice: any until one of the client's own tools is called", async () => {
    const fields = { tools: [tool("answer")], tool_choice: { type: "any" } };
    expect((await offered(fields, { content: RAN })).request.tool_choice).toEqual({ type: "any" });
  });

  test("every tool directly, to a client that takes one call at a time", async () => {
    const fields = { tools: [tool("a")], tool_choice: { type: "auto", disable_parallel_tool_use: true } };
    expect(await offered(fields)).toMatchObject({ direct: ["code_execution", "a"], fromCode: [] });
  });

  test.each([
    ["plain", { tool_choice: { type: "none" }, tools: [tool("a")] }],
    ["plain", { output_config: { format: { type: "json_schema", schema: {} } } }],
    ["managed", { tools: [tool("code_execution")] }],
  ])("nothing in the %s style to %j", async (style, fields) => {
    const { request } = await offered(fields, { style });
    expect(JSON.stringify(request)).not.toContain("Python");
    expect(request.tool_choice).toEqual(fields.tool_choice);
  });
});
