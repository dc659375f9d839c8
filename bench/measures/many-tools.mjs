import assert from "node:assert/strict";
import { figure, verdict, whole } from "../report/rows.mjs";
import { openContainer, openPool } from "../support/pens.mjs";
import { alternate, percentile } from "../support/sampling.mjs";
import { timeScript, timesPrintedBy } from "../support/scripts.mjs";
import { solve } from "../support/solve.mjs";
import { inputTokens } from "../support/tokens.mjs";

export const title = "10,000 deferred host tools, beside ten";
export const columns = ["Measure", "Backend", "Samples", "With ten", "With 10,000", "Ratio", "Target"];
export const counts = { others: 30, quick: 1 };
export const oneBackend = true;

const words = (text) => text.split(/\s+/);
const VERBS = words("get list create update delete archive export approve assign merge");
const RECORDS = words(`invoice customer order meeting ticket contract shipment payment employee product review lead
  campaign asset incident report budget vendor project course booking claim device policy survey`);
const SYSTEMS = words(`sales billing support people legal finance travel retail factory fleet clinic school bank hotel
  energy media farm port rail mail store studio lab office depot airline museum library theatre stadium kitchen garage
  mine forest harbour market council charity agency network`);

/** Every verb on every record in every system, so that each word of a query matches hundreds of tools. */
const TOOLS = SYSTEMS.flatMap((system) =>
  RECORDS.flatMap((record) =>
    VERBS.map((verb) => ({
      name: `${system}_${verb}_${record}`,
      area: `${system}: ${record}s`,
      description: `Use this to ${verb} a ${record} in the ${system} system. It returns the ${record} as JSON.`,
      input: {
        type: "object",
        properties: {
          [`${record}_id`]: { type: "string", description: `The id of the ${record}.` },
          fields: { type: "array", items: { type: "string" }, description: "The fields to return." },
        },
      },
      deferLoading: true,
      run: () => verb,
    })),
  ),
);

const ONE_CALL = { code: "print(await sales_get_invoice(invoice_id='7'))", prints: "get\n" };
const SEARCHES = `import time
times = []
for verb in ${JSON.stringify(VERBS)}:
    began = time.perf_counter()
    found = search_tools(f"{verb} the invoices in our sales system")
    times.append(1000 * (time.perf_counter() - began))
    assert found.startswith(f"async def sales_{verb}_invoice("), found
print(times)`;

async function contender(context, tools) {
  const { sandbox } = context;
  const { requests } = await solve({ question: "Hello.", tools }, { way: "managed", steps: ["Hello."], sandbox });
  const container = await openContainer(context, tools);
  const run = await openPool(context, { tools, warm: 1 });
  return {
    tokens: inputTokens({ ...requests[0], messages: [] }),
    search: () => timesPrintedBy(container, SEARCHES),
    run: () => timeScript(run, ONE_CALL),
  };
}

export async function measure(context) {
  const { backend, count } = context;
  assert.equal(TOOLS.length, 10_000);
  const [few, many] = [await contender(context, TOOLS.slice(0, 10)), await contender(context, TOOLS)];
  const searches = await alternate(count, { few: few.search, many: many.search });
  const runs = await alternate(count, { few: few.run, many: many.run });

  function row(name, samples, target, isMet) {
    const [ofFew, ofMany] = [samples.few, samples.many].map((each) => percentile(each, 50));
    const found = [figure(ofFew), figure(ofMany), `${figure(ofMany / ofFew)}×`];
    return { cells: [name, backend, whole(samples.many.length), ...found, verdict(target, isMet(ofMany, ofFew))] };
  }
  return [
    row("The prompt, in tokens", { few: [few.tokens], many: [many.tokens] }, "under 1,000", (tokens) => tokens < 1000),
    row("A search, median ms", searches, "under 20 ms", (ms) => ms < 20),
    row("A run, median ms", runs, "at most 1.5×", (ms, fewMs) => ms <= 1.5 * fewMs),
  ];
}
