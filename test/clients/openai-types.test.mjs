import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { bareEnvironment, startServe } from "../../scripts/support/serve.mjs";

const pathOf = (name) => fileURLToPath(new URL(name, import.meta.url));

test("OpenAI's Python SDK finds its own types in responses, containers, files and models", async (t) => {
  const code = 'print(open("outputs/c.txt", "w").write(open("inputs/a.txt").read() + open("inputs/b.txt").read()))';
  const { url, stop } = await startServe({ script: [{ code }, { text: "It is in c.txt." }] });
  t.after(stop);
  const [python, program] = ["../../examples/clients/.venv/bin/python", "openai_types.py"].map(pathOf);
  const { stdout } = await promisify(execFile)(python, [program], { env: { ...bareEnvironment(), CALLPEN_URL: url } });
  assert.equal(stdout, "one two\none two\n");
});
