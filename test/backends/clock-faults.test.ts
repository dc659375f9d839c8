import { setTimeout as sleep } from "node:timers/promises";
import { beforeEach, describe, expect, test } from "vitest";
import { backends, sharedContainer, slowUnlessDefault } from "../support/backends.ts";
import { warmUp } from "../support/engine.ts";
import { countProcesses, py } from "../support/python.ts";
import { echo, tool } from "../support/tools.ts";

describe.each(backends)("a 1 s compute limit on $name", (backend) => {
  const tools = [echo, tool("slow", () => sleep(1500, "late"))];
  const run = sharedContainer({ tools, limits: { computeMs: 1000 } }, backend);
  beforeEach(() => warmUp(run));

  test("waiting for a tool spends no compute time", slowUnlessDefault(backend), async () => {
    expect(await run("print(await slow())")).toMatchObject({ outcome: "finished", stdout: "late\n" });
  });

  test(
    "keeps the output, and names the limit, the finished calls and what became of the variables",
    slowUnlessDefault(backend),
    async () => {
      const result = await run(`import time; kept = 1; print("a"); await echo({}); time.sleep(99)`);
      expect(result).toMatchObject({ outcome: "compute_limit", stdout: "a\n", returnCode: 1 });
      expect(result.stderr).toContain(
        "[Stopped after 1 s of compute (limits.computeMs). Tool calls that finished: echo(). Variables are kept.]",
      );
      expect((await run("print(kept)")).stdout).toBe("1\n");
    },
  );

  test("interrupts an endless loop, kills it if it goes on, and leaves no process", async () => {
    const result = await run(py`
      import subprocess
      def spin():
          while True: pass
      try:
          subprocess.Popen(["sleep", "99"], start_new_session=True)
          spin()
      except KeyboardInterrupt:
          print("interrupted")
          spin()`);
    expect(result).toMatchObject({ outcome: "compute_limit", stdout: "interrupted\n", returnCode: 137 });
    expect(result.stderr).toContain("Variables are gone; files are kept.");
    await expect.poll(async () => (await run(countProcesses("sleep"))).stdout).toBe("0\n");
  });

  test("leaves no child behind a loop that gives way to the interrupt", slowUnlessDefault(backend), async () => {
    const startChild = `import subprocess; subprocess.Popen(["sleep", "99"])\n${countProcesses("sleep")}`;
    await expect
      .poll(() => run(startChild))
      .toMatchObject({ outcome: "finished", stdout: expect.stringMatching(/^[1-9]/) });
    expect((await run("while True: pass")).outcome).toBe("compute_limit");
    await expect.poll(async () => (await run(countProcesses("sleep"))).stdout).toBe("0\n");
  });
});
