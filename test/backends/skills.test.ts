import { createHash, randomBytes } from "node:crypto";
import { describe, expect, test } from "vitest";
import { writeZip } from "../../orchestrator/skills/zip.ts";
import { scriptedUpstream } from "../../orchestrator/testing/index.ts";
import { custom, manifest, partsOf, zipOf } from "../skills/files.ts";
import { backends, slowUnlessDefault, testPen } from "../support/backends.ts";
import { catalogueOf, sharedEngine } from "../support/engine.ts";
import { recordLogs } from "../support/logs.ts";
import { Chat, clientOf, resultIn } from "../support/messages-client.ts";
import { py } from "../support/python.ts";
import { SLOW } from "../support/slow.ts";

function skill(version: string) {
  const content = Buffer.from(version);
  const files = ["SKILL.md", "sub/v"].map((path) => ({ path, content }));
  return { name: "a", version, open: () => writeZip("a", files) };
}

describe.each(backends)("on $name", (backend) => {
  test("code reads and runs a skill's files in a warm sandbox and after an idle time, and none is an output", async () => {
    const data = randomBytes(1_200_000);
    const code = py`
      import hashlib, subprocess, sys
      sys.path.append("/skills/tools/scripts")
      import greet
      print(open("/skills/tools/SKILL.md").readlines()[-1].strip(), greet.WORD, flush=True)
      print(hashlib.sha256(open("/skills/tools/é.bin", "rb").read()).hexdigest(), flush=True)
      for program in ("greet.py", "marked"): subprocess.run("/skills/tools/scripts/" + program, shell=True)
      try: open("/skills/tools/new", "w")
      except PermissionError: print("read-only")`;
    const view = { name: "text_editor_code_execution", input: { command: "view", path: "/skills/tools/SKILL.md" } };
    const { logger, sandboxes } = recordLogs();
    const upstream = scriptedUpstream([{ code }, "Done.", { code }, "Done.", { calls: [view] }, "Done."]);
    const client = clientOf(
      await testPen({ upstream, logger, limits: { idleMs: 600 }, sandbox: { warm: 1 } }, backend),
    );
    const files = {
      "SKILL.md": manifest("tools"),
      "é.bin": data,
      "scripts/greet.py": '#!/usr/bin/env python3\nWORD = "hello"\nif __name__ == "__main__": print("ran")',
      "scripts/marked": "echo marked",
    };
    const made = await client.skills.create({
      files: partsOf({ "tools.zip": await zipOf(files, { "scripts/marked": 0o100755 }) }),
    });
    const chat = new Chat(client, { container: { skills: [custom(made)] } });
    const stdout = `Do it. hello\n${createHash("sha256").update(data).digest("hex")}\nran\nmarked\nread-only\n`;
    expect(resultIn(await chat.say())).toMatchObject({ stdout, stderr: "", content: [] });

    await expect.poll(() => sandboxes("stopped").length).toBeGreaterThan(0);
    chat.fields = {};
    expect(resultIn(await chat.say())).toMatchObject({ stdout, stderr: expect.stringContaining("idle"), content: [] });
    expect(resultIn(await chat.say()).content).toBe(manifest("tools"));
  });

  const engine = sharedEngine(backend);

  test(
    "a skill replaces whatever code left in its place, and a bad one costs only itself",
    slowUnlessDefault(backend),
    async () => {
      const container = (await engine()).container();
      const run = async (job, ...skills) =>
        (await container.start({ ...job, skills, catalogue: catalogueOf() })).result;
      const look = { bash: "cat /skills/a/sub/v; find /skills -mindepth 1 -maxdepth 1 -printf '%f\\n'" };
      await run({ bash: "mkdir mine; echo kept > mine/SKILL.md; ln -s /workspace/mine /skills/a" });
      expect((await run(look, skill("1"))).stdout).toBe("1a\n");
      const edit = { command: "create", path: "/skills/a/SKILL.md", file_text: "" };
      expect((await run({ edit }, skill("1"))).edited.error_message).toContain("read-only");

      await run({ bash: "chmod -R u+w /skills/a; rm -r /skills/a/*" }, skill("1"));
      expect((await run(look, skill("1"))).stdout).toBe("1a\n");
      expect((await run(look, skill("2"))).stdout).toBe("2a\n");
      const damaged = { ...skill("3"), open: () => [Buffer.from("no zip")] };
      expect(await run({ bash: "cat mine/SKILL.md; find /skills -mindepth 1" }, damaged)).toMatchObject({
        stdout: "kept\n",
        stderr: "[The skill a could not be put in /skills: its stored files are damaged.]\n",
      });
    },
  );

  test(
    "a sandbox of a release without skills is replaced, and its files are kept",
    slowUnlessDefault(backend),
    async () => {
      const container = (await engine()).container();
      const run = async (bash, skills?) => (await container.start({ bash, skills, catalogue: catalogueOf() })).result;
      await run("echo kept > note");
      const old = Object.assign(container.sandbox, { guestRevision: 3 });
      await run("true");
      expect(container.sandbox).toBe(old);
      expect(await run("cat note /skills/a/SKILL.md", [skill("1")])).toMatchObject({
        stdout: "kept\n1",
        stderr: expect.stringContaining("an earlier release, which had no skills"),
      });
    },
  );

  test("a skill that is larger than the disk is left out whole", SLOW, async () => {
    const upstream = scriptedUpstream([{ code: "import os; print(os.listdir('/skills'))" }, "Done."]);
    const client = clientOf(await testPen({ upstream, limits: { diskMb: 1 } }, backend));
    const made = await client.skills.create({
      files: partsOf({ "SKILL.md": manifest("a"), big: Buffer.alloc(2 << 20, 1) }),
    });
    expect(resultIn(await new Chat(client, { container: { skills: [custom(made)] } }).say())).toMatchObject({
      stdout: "[]\n",
      stderr: "[The skill a could not be put in /skills: it holds 1 MiB (limits.diskMb).]\n",
    });
  });
});
