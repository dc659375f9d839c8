import { randomInt } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { defaultBackend } from "../support/backends.ts";
import { sleeperPid } from "../support/host-processes.ts";
import { ADD_TOOL, callpen, folderWith, OWN_FAILURE, refusalOfCommand, SANDBOX, start } from "./program.ts";

test("a script with a BOM and CRLF runs with its tools, and its streams and exit status are the program's", async () => {
  const source =
    '\uFEFFimport sys\r\nprint("é", await add(a=1, b=2))\r\nprint("oh", file=sys.stderr)\r\nsys.exit(7)\r\n';
  const cwd = folderWith({ "s.py": source, "tools.mjs": ADD_TOOL });
  const { code, stdout, stderr } = await callpen(cwd, ["run", "s.py", "--tools", "tools.mjs", ...SANDBOX]);
  expect({ code, stdout }).toEqual({ code: 7, stdout: "é 3\n" });
  expect(stderr).toMatch(/^oh$/m);
});

test("--json prints only the result, with its calls, for a script on standard input", async () => {
  const args = ["run", "-", "--json", "--tools", "tools.mjs", ...SANDBOX];
  const tools = `${ADD_TOOL}\nconsole.log("connected");`;
  const input = "print(await add(a=1, b=2))\n1 / 0";
  const { code, stdout } = await callpen(folderWith({ "tools.mjs": tools }), args, { input });
  expect(code).toBe(1);
  expect(JSON.parse(stdout)).toMatchObject({
    outcome: "raised",
    stdout: "3\n",
    calls: [{ name: "add", input: { a: 1, b: 2 }, status: "answered" }],
  });
});

test("output shows while the script runs, and Ctrl-C leaves none of its processes", async () => {
  const marker = `${randomInt(1e6, 1e9)}`;
  const input = `import subprocess\nchild = subprocess.Popen(["sleep", "${marker}"])\nprint("started")\nchild.wait()`;
  const { child, output, ended } = start(folderWith(), ["run", "-", ...SANDBOX], { input });
  await expect.poll(() => output.stdout).toBe("started\n");
  // The processes of a Docker engine may be on another machine.
  if (defaultBackend.name === "bubblewrap") await expect.poll(() => sleeperPid(marker)).toBeDefined();
  child.kill("SIGINT");
  expect((await ended).code).toBe(130);
  await expect.poll(() => sleeperPid(marker)).toBeUndefined();
});

test("a missing file gives callpen's own status and one line with the cause", async () => {
  expect(await callpen(folderWith(), ["run", "gone.py"])).toEqual({
    code: OWN_FAILURE,
    stdout: "",
    stderr: expect.stringMatching(/^callpen: Cannot read gone.py: ENOENT.*\n$/),
  });
});

test.each([
  ["a file that is not UTF-8", ["latin.py"], /Cannot read latin.py: .*utf-8/],
  ["a module without tools", ["s.py", "--tools", "none.mjs"], /default export of none.mjs must be an array/],
  ["an unknown limit", ["s.py", "--limit", "compute=5"], /limits: .*"compute"/],
])("%s is refused in one line, with the cause", async (_name, args, message) => {
  const cwd = folderWith({ "s.py": "", "latin.py": Buffer.from('print("é")', "latin1"), "none.mjs": "" });
  expect((await refusalOfCommand(cwd, ["run", ...args])).split("\n")).toEqual([expect.stringMatching(message)]);
});

test("--file puts files in the sandbox, and --out keeps those that the script saves", async () => {
  const cwd = folderWith({
    "a/in.txt": "1",
    "b/in.txt": "2",
    "s.py": "import os\nos.system('cat inputs/in.txt inputs/in-2.txt > outputs/both')",
  });
  const args = ["run", "s.py", "--file", "a/in.txt", "--file", "b/in.txt", ...SANDBOX];
  const [kept, dropped] = await Promise.all([callpen(cwd, [...args, "--out", "results"]), callpen(cwd, args)]);
  expect([kept.code, readFileSync(join(cwd, "results/both"), "utf8")]).toEqual([0, "12"]);
  expect(dropped.stderr).toContain("saved both, which is dropped");
});
