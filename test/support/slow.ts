// `npm test` must stay under five minutes on two cores, so it leaves what is slow by nature to `.ci/full`.

/** `.ci/full` sets it. It adds the slow tests, gVisor and the data image. */
export const RUNS_SLOW = process.env.CALLPEN_TEST_SLOW === "true";

/** Marks a slow test or suite, as in `test("...", SLOW, async () => {})`. */
export const SLOW = { tags: ["slow"] };
