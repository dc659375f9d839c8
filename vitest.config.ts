import { defineConfig } from "vitest/config";
import { SkipReporter } from "./test/support/skips.ts";
import { RUNS_SLOW } from "./test/support/slow.ts";

/** Folders of test/ that take minutes. Each runs only as `vitest --mode NAME`. */
const MODES = ["soak", "upgrade", "open-webui"];

export default defineConfig(({ mode }) => ({
  test: {
    include: [MODES.includes(mode) ? `test/${mode}/*.test.ts` : `test/!(${MODES.join("|")})/**/*.test.ts`],
    globalSetup: "test/support/global-setup.ts",
    tags: [{ name: "slow", skip: !RUNS_SLOW }],
    reporters: ["default", new SkipReporter()],
    // Most tests wait for a sandbox or a clock, so there is room for more workers than cores.
    maxWorkers: 3,
    // Importing the product again for each file would take longer than the tests do.
    isolate: false,
    // Generous, because no test is about speed. The soak may be asked for hours, and notices by itself if it is stuck.
    testTimeout: mode === "soak" ? 0 : MODES.includes(mode) ? 900_000 : 60_000,
    hookTimeout: 60_000,
    expect: { poll: { timeout: 30_000, interval: 20 } },
  },
}));
