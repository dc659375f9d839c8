import { test } from "vitest";
import { soak } from "./soak.ts";

test("a few kills of one gateway on SQLite", () => soak({ usualKills: 8, onlyKills: true }));
