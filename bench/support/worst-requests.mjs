// The requests that cost the gateway most. Each has the model's `code`, the client's `request`, and a part of the answer.
import { fileURLToPath } from "node:url";

const CODE_TOOL = { type: "code_execution_20260120", name: "code_execution" };
const ASK = { role: "user", content: "Call it." };

export const LARGE_TOOLS = fileURLToPath(new URL("large-tools.mjs", import.meta.url));
const MANY_OBJECTS = '[{"n": 100}] * 1_500_000';
/** The handlers hold the documents before they are asked for. */
export const WRITE_DOCUMENTS = "for _ in range(64): await write_document()";
export const READ_DOCUMENTS = `async def size(n): return len(await document(n=n))
print(sum(await asyncio.gather(*map(size, range(64)))))`;

const listOf = (length, item) => Array.from({ length }, (_, n) => item(n));
const fields = (count, schema) => ({ properties: Object.fromEntries(listOf(count, (n) => [`p${n}`, schema(n)])) });
const withValue = (value, rest) => ({ type: "object", properties: { value }, ...rest });
const twice = (n) => ({ anyOf: listOf(2, () => ({ $ref: `#/$defs/d${n + 1}` })) });
const $defs = { ...Object.fromEntries(listOf(40, (n) => [`d${n}`, twice(n)])), d40: { type: "string" } };

export function requestWith(schemas = [], rest = {}) {
  const tools = schemas.map((input_schema, n) => ({ name: `t${n}`, input_schema, allowed_callers: [CODE_TOOL.type] }));
  return { model: "scripted", max_tokens: 1024, tools: [CODE_TOOL, ...tools], messages: [ASK], ...rest };
}

/** The code passes the first tool a value that does not fit its schema. */
const refused = (schemas, value) => ({
  code: `try:\n    await t0(value=${value})\nexcept ValueError as error:\n    print(error)`,
  request: requestWith(schemas),
  answer: "Invalid input for t0",
});
const running = (code, answer, schemas) => ({ code, request: requestWith(schemas), answer });
const carrying = (rest) => ({ code: "print('read')", request: requestWith([], rest), answer: "read" });

/** A run that has ended, after this many calls in pauses of a hundred. The model's first reply is in it. */
function historyOfCalls(count) {
  const run = { type: "server_tool_use", id: "srvtoolu_1", name: CODE_TOOL.name, input: { code: "" } };
  const caller = { type: CODE_TOOL.type, tool_id: run.id };
  const pauses = listOf(count / 100, (pause) => {
    const ids = listOf(100, (n) => `toolu_${pause}_${n}`);
    return [
      { role: "assistant", content: ids.map((id) => ({ type: "tool_use", id, name: "t0", input: { id }, caller })) },
      { role: "user", content: ids.map((id) => ({ type: "tool_result", tool_use_id: id, content: id })) },
    ];
  });
  const content = { type: "code_execution_result", stdout: "called", stderr: "", return_code: 0, content: [] };
  const result = { type: "code_execution_tool_result", tool_use_id: run.id, content };
  return [ASK, { role: "assistant", content: [run] }, ...pauses.flat(), { role: "assistant", content: [result] }];
}

export const WORST_REQUESTS = {
  "2,000 tools of 20 fields": () =>
    refused(
      listOf(2000, (tool) => withValue({ type: "object", ...fields(20, (n) => ({ maximum: tool + n })) })),
      "1",
    ),
  "A schema of 150 kB": () =>
    refused([withValue({ type: "object", ...fields(100, () => fields(80, (n) => ({ const: n }))) })], "1"),
  "A backtracking pattern": () => refused([withValue({ pattern: "^(a+)+$" })], '"a" * 64 + "!"'),
  "50 schemas that double 40 times": () =>
    refused(
      listOf(50, (n) => withValue(twice(0), { $defs, title: `${n}` })),
      "1",
    ),
  "50,000 items, each against 500 alternatives": () =>
    refused([withValue({ items: { oneOf: listOf(500, (n) => ({ const: n })) } })], "[499] * 50_000 + [-1]"),
  "1.5 million objects (15 MB) to a host tool and back": () =>
    running(`print(len(await echo(value=${MANY_OBJECTS})))`, "15000011"),
  "The same to the client, which sends them back": () =>
    running(`print(await t0(value=${MANY_OBJECTS}))`, "answered", [withValue({ items: { type: "object" } })]),
  "64 results of 12 MB": () => running(`${WRITE_DOCUMENTS}\n${READ_DOCUMENTS}`, "768000000"),
  "A body of 30 MB, in 3 million objects": () => carrying({ system: listOf(3e6, () => ({ n: 100 })) }),
  "A body of 30 MB, in one Chinese text": () => carrying({ system: "漢".repeat(1e7) }),
  "A history of 100,000 calls (24 MB)": () => ({ ...carrying({ messages: historyOfCalls(1e5) }), answer: "called" }),
  "Tools of 29 MB, in 600,000 fields": () =>
    refused(
      listOf(600, (tool) => withValue({ type: "object", ...fields(1000, () => ({ title: `${tool}`.padEnd(28) })) })),
      "1",
    ),
  "One object with 200,000 keys, to a host tool and back": () =>
    running("print(len(await echo(value={f'k{n}': 0 for n in range(200_000)})))", "2288901"),
};
