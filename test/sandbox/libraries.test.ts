// What the images and the system offer to code, and what the model is told of it.
import { randomUUID } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { describe, expect, inject, onTestFinished, test } from "vitest";
import { z } from "zod";
import { inputTokens } from "../../bench/support/tokens.mjs";
import { packageFile } from "../../orchestrator/core/package-files.ts";
import { defineTool } from "../../orchestrator/index.ts";
import { findEngine } from "../../orchestrator/sandbox/docker/engine.ts";
import { imageOfSize } from "../../orchestrator/sandbox/docker/image.ts";
import { backendNamed, slowUnlessDefault, testPen } from "../support/backends.ts";
import { tempFolder } from "../support/child.ts";
import { penAndOffer } from "../support/offered-tools.ts";
import { py } from "../support/python.ts";
import { SLOW } from "../support/slow.ts";

const docker = backendNamed("docker");
const dataBackends = inject("dataBackends");

describe.each(dataBackends)("on $name", (backend) => {
  test("matplotlib draws under the default limits, and says nothing", slowUnlessDefault(backend), async () => {
    const { stdout, stderr, files } = await (await testPen({}, backend)).run(py`
    import matplotlib.pyplot as plt
    plt.bar(["a", "b"], [1, 2], color="red")
    plt.savefig("outputs/chart.png")
    print((plt.imread("outputs/chart.png")[..., :3] == (1, 0, 0)).all(axis=2).mean() > 0.2)`);
    expect({ stdout, stderr, files }).toMatchObject({ stdout: "True\n", stderr: "", files: [{ name: "chart.png" }] });
  });

  test("plt.show() hands over each chart that is not yet an output", slowUnlessDefault(backend), async () => {
    const { stdout, stderr, files } = await (await testPen({}, backend)).run(py`
    import matplotlib.pyplot as plt
    def has_red(path): return (plt.imread(path)[..., :3] == (1, 0, 0)).all(axis=2).any()
    plt.bar(["a"], [1], color="red")
    plt.show()
    plt.savefig("/tmp/late.png")
    plt.bar(["b"], [1], color="blue")
    plt.savefig("outputs/saved.png")
    plt.show()
    print(*map(has_red, ["outputs/figure-1.png", "/tmp/late.png", "outputs/saved.png"]))`);
    expect({ stdout, stderr, names: files.map(({ name }) => name) }).toEqual({
      stdout: "True True False\n",
      stderr: "[There is no screen, so the chart was saved as /workspace/outputs/figure-1.png.]\n",
      names: ["figure-1.png", "saved.png"],
    });
  });
});

test.runIf(dataBackends.some(({ name }) => name === "docker"))(
  "the data image is the default, each library that it lists imports, and the prompt is under 1,000 tokens",
  SLOW,
  async () => {
    const input = z.object({ city: z.string() });
    const tool = defineTool({ name: "get_weather", description: "Get a city's weather.", input, run: () => "dry" });
    const { pen, tools, libraries } = await penAndOffer({ tools: [tool] }, docker);
    const asked = readFileSync(packageFile("sandbox-image", "requirements.in"), "utf8").match(/^\w/gm);
    expect(pen.sandbox.description).toContain(imageOfSize("data"));
    expect(libraries).toHaveLength(asked?.length ?? -1);
    expect(await pen.run(`import ${libraries}`)).toMatchObject({ outcome: "finished", stderr: "" });
    expect(tools).toHaveLength(3);
    expect(tools[0]?.description).toContain("get_weather");
    expect(inputTokens({ tools, messages: [] })).toBeLessThan(1000);
  },
);

describe.runIf(docker)("the slim image", () => {
  test("has working command-line tools, and no libraries", async () => {
    const { pen, libraries } = await penAndOffer({ sandbox: { image: imageOfSize("slim") } }, docker);
    const commands = `echo '6 * 7' | bc > n; 7z a n.zip n >/dev/null; unzip -p n.zip | rg 4; fd zip; sqlite3 :memory: 'select 1'`;
    expect(await pen.run(`import os; os.system("${commands}")`)).toMatchObject({
      stdout: "42\nn.zip\n1\n",
      stderr: "",
    });
    expect(libraries).toEqual([]);
  });

  test("can be extended with pip, and the model is told of the package", SLOW, async () => {
    const context = tempFolder();
    const wheel = "greeter-1.0-py3-none-any.whl";
    const files = {
      "make_wheel.py": py`
        import zipfile
        with zipfile.ZipFile("${wheel}", "w") as wheel:
            wheel.writestr("greeter.py", "WORD = 'hello'")
            wheel.writestr("greeter-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: greeter\nVersion: 1.0")
            wheel.writestr("greeter-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
            wheel.writestr("greeter-1.0.dist-info/RECORD", "")`,
      Dockerfile: `FROM ${imageOfSize("slim")}\nUSER root\nCOPY make_wheel.py .\nRUN python make_wheel.py && pip install --no-index ${wheel}`,
    };
    for (const [name, content] of Object.entries(files)) writeFileSync(join(context, name), content);
    const engine = await findEngine();
    const image = `callpen-test:${randomUUID()}`;
    const build = await engine.buildImage(
      { context, src: Object.keys(files) },
      { t: image, networkmode: "none", forcerm: true },
    );
    expect(await text(build)).not.toContain('"error"');
    onTestFinished(() => engine.getImage(image).remove());

    const { pen, libraries } = await penAndOffer({ sandbox: { image } }, docker);
    expect(libraries).toEqual(["greeter"]);
    expect((await pen.run("import greeter; print(greeter.WORD)")).stdout).toBe("hello\n");
  });
});
