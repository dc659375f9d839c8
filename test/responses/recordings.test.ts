// Holds shapes.ts to recordings of OpenAI's service. They are not ours to ship, so they lie beside the checkout.
import { existsSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { checkShapes, LEFT_OUT, orderOf, PROGRAM_STREAMS, SHAPES } from "./shapes.ts";

const FOLDER = new URL("../../../shared/recordings/", import.meta.url);
const read = (name) => JSON.parse(readFileSync(new URL(`responses-${name}/exchanges.json`, FOLDER), "utf8"));

test("the expected shapes are those of the recordings", ({ skip }) => {
  skip(!existsSync(FOLDER), "Not compared: ../shared/recordings is absent.");
  const exchanges = ["program", "program-stream", "code-interpreter"].flatMap(read);
  const values = exchanges.flatMap(({ response, events }) => events ?? response);
  expect(checkShapes(values, LEFT_OUT)).toEqual({ kinds: Object.keys(SHAPES).sort(), faults: [] });

  const streams = read("program-stream").map(({ events }) => events.filter(({ item }) => item?.type !== "reasoning"));
  expect(streams.map(orderOf)).toEqual(PROGRAM_STREAMS);
});
