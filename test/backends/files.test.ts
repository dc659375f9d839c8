import { randomBytes } from "node:crypto";
import { describe, expect, test, vi } from "vitest";
import { Blobs } from "../../orchestrator/store/blobs.ts";
import { backends, slowUnlessDefault, testPen } from "../support/backends.ts";
import { containerOn } from "../support/container.ts";
import { catalogueOf, sharedEngine } from "../support/engine.ts";
import { recordLogs } from "../support/logs.ts";
import { py } from "../support/python.ts";

describe.each(backends)("on $name", (backend) => {
  test("files go in and come out byte for byte, and a full disk leaves no partial one", async () => {
    const container = await (await testPen({ limits: { diskMb: 8 } }, backend)).open();
    const contents = {
      "große Datei.bin": randomBytes(1_300_000),
      empty: Buffer.alloc(0),
      "exactly one chunk": randomBytes(1 << 19),
      "utf-16.csv": Buffer.from("\uFEFFa;é\r\n", "utf16le"),
    };
    const files = Object.entries(contents).map(([name, content]) => ({ name, content }));
    const copied = await container.run('import os; os.system("cp -- $INPUT_DIR/* $OUTPUT_DIR")', { files });
    expect(copied.files.map(({ name }) => name)).toEqual(Object.keys(contents).sort());
    for (const file of copied.files) expect(contents[file.name].equals(await file.bytes())).toBe(true);

    const tooBig = { files: [{ name: "empty", content: Buffer.alloc(9 << 20) }] };
    await expect(container.run("pass", tooBig)).rejects.toMatchObject({
      code: "too_large",
      message: expect.stringContaining("limits.diskMb"),
    });
    const after = await container.run(
      'print(len(os.listdir("inputs")), os.path.getsize("inputs/empty"), os.listdir("outputs"))',
    );
    expect(after).toMatchObject({ stdout: "4 0 []\n", files: [] });
  });

  test("an idle container gives up its sandbox, and comes back with its files", async () => {
    const { logger, sandboxes } = recordLogs();
    const container = await (await testPen({ logger, limits: { idleMs: 600 } }, backend)).open();
    const look = py`
      import os, hashlib
      print(hashlib.sha256(open("deep/é.bin", "rb").read()).hexdigest(), open("/tmp/note").read(), os.readlink("link"))
      print([(oct(os.stat(p).st_mode), os.stat(p).st_mtime_ns) for p in ("deep", "/tmp/note")])`;
    const before = await container.run(
      `${py`
      import os
      os.mkdir("deep"); open("deep/é.bin", "wb").write(os.urandom(1_500_000)); os.chmod("deep", 0o500)
      open("/tmp/note", "w").write("kept"); os.chmod("/tmp/note", 0o754)
      os.symlink("/etc/passwd", "link"); os.mkfifo("pipe"); os.system("sleep 99 &")
      variable = 1`}\n${look}`,
    );
    expect(before.outcome).toBe("finished");
    await expect.poll(() => sandboxes("stopped").length).toBeGreaterThanOrEqual(sandboxes("started").length);

    expect(await container.run(`${look}\nprint("variable" in globals())`)).toMatchObject({
      stdout: `${before.stdout}False\n`,
      stderr: "[The container was idle for 0.6 s (limits.idleMs). Variables are gone; files are kept.]\n",
    });
  });

  const engine = sharedEngine(backend);

  test(
    "a link that drops while the files are archived, or brought back, costs none of them",
    slowUnlessDefault(backend),
    async () => {
      const { pool, streams } = await engine();
      async function* cutHalfway(chunks) {
        let count = 0;
        for await (const chunk of chunks) {
          if (++count === 2) streams.at(-1).destroy();
          yield chunk;
        }
      }
      const blobs = Blobs.inMemory(pool.limits);
      const [write, read] = [blobs.write.bind(blobs), blobs.read.bind(blobs)];
      vi.spyOn(blobs, "write").mockImplementationOnce((chunks, owner) => write(cutHalfway(chunks), owner));
      vi.spyOn(blobs, "read").mockImplementationOnce((id) => cutHalfway(read(id)));
      const container = containerOn(pool, { limits: pool.limits, lingers: true, blobs });
      const run = async (bash) => (await container.start({ bash, catalogue: catalogueOf() })).result;
      const relinked = () => expect.poll(() => container.sandbox?.link.isOpen).toBe(true);
      const look = "find a.sh big -printf '%p %m\\n'; sha256sum big";
      const { stdout } = await run(`touch a.sh; chmod 751 a.sh; head -c 3000000 /dev/urandom > big; ${look}`);
      expect(stdout).toContain("a.sh 751");

      await container.hibernate("Cut.");
      await relinked();
      await container.hibernate("Idle.");
      await expect(run(look)).rejects.toMatchObject({ code: "sandbox_unavailable" });
      await relinked();
      expect(await run(look)).toMatchObject({ stdout, stderr: "[Idle. Variables are gone; files are kept.]\n" });
    },
  );

  test(
    "bash and the editor share Python's files, and stopping bash keeps Python's variables",
    slowUnlessDefault(backend),
    async () => {
      const container = (await engine()).container({ computeMs: 2500 });
      const run = async (job) => (await container.start({ ...job, catalogue: catalogueOf() })).result;
      const created = await run({
        edit: { command: "create", path: "$INPUT_DIR/a.py", file_text: "print('from a')\n" },
      });
      expect(created.edited).toEqual({ kind: "create", is_file_update: false });
      expect(await run({ bash: "python inputs/a.py > b; yes | head -1; cat; echo oops >&2; exit 4" })).toMatchObject({
        stdout: "y\n",
        stderr: "oops\n",
        returnCode: 4,
      });
      expect((await run({ code: "kept = open('b').read()" })).outcome).toBe("finished");
      const stopped = await run({ bash: "trap '' INT TERM; echo begun; sleep 99 & sleep 99" });
      expect(stopped).toMatchObject({
        outcome: "compute_limit",
        stdout: "begun\n",
        stderr: expect.stringContaining("limits.computeMs"),
      });
      expect((await run({ code: "print(kept, end='')" })).stdout).toBe("from a\n");
      expect((await run({ bash: "cat /proc/[0-9]*/comm | grep -c sleep" })).stdout).toBe("0\n");
    },
  );
});
