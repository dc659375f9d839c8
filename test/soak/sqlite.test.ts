import { test } from "vitest";
import { soak } from "./soak.ts";

test("every fault, with one gateway on SQLite", () => soak({ usualKills: 30 }));
