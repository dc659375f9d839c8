import { expect, test } from "vitest";
import { chain, NO_RECORDS } from "../../orchestrator/store/audit-chain.ts";
import { SLOW } from "../support/slow.ts";
import { callpen, folderWith } from "./program.ts";

test("the check of a large audit log shows its progress on standard error", SLOW, async () => {
  const records = [chain(NO_RECORDS, {})];
  while (records.length < 50_001) records.push(chain(records.at(-1), {}));
  const folder = folderWith({ log: records.map(({ line }) => line).join("\n") });
  expect(await callpen(folder, ["audit", "verify", "--file", "log"])).toEqual({
    code: 0,
    stdout: expect.stringMatching(/^The chain holds over 50001 records\. .*\n$/),
    stderr: "callpen: checked 50000 records\n",
  });
});
