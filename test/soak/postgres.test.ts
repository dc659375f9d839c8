import { test } from "vitest";
import { backendNamed } from "../support/backends.ts";
import { soak } from "./soak.ts";

test("every fault, with two replicas on PostgreSQL", () =>
  soak({ usualKills: 12, replicas: 2, backend: backendNamed("docker") }));
