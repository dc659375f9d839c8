// While the gateway has one of the worst requests that we know, how long does another client wait for it?
import assert from "node:assert/strict";
import { figure, verdict } from "../report/rows.mjs";
import { Conversation, pausingScript, post } from "../support/conversation.mjs";
import { openGateway } from "../support/gateway.mjs";
import { longestWait } from "../support/prober.mjs";
import { LARGE_TOOLS, WORST_REQUESTS } from "../support/worst-requests.mjs";

export const title = "The longest wait of a new connection for /healthz";
export const columns = [
  "During",
  "Backend",
  "It took (ms)",
  "Longest wait (ms)",
  "Computing in one wait (ms)",
  "Target",
];
// The time is spent in the gateway.
export const oneBackend = true;

const REQUEST_TARGET_MS = 200;
const BURST_TARGET_MS = 1000;

export async function measure(context) {
  const rows = [];
  const add = async (name, targetMs, during) => {
    const cleanUps = [];
    try {
      const { tookMs, waitMs, computedMs } = await during({ ...context, defer: (cleanUp) => cleanUps.push(cleanUp) });
      const judged = verdict(`${figure(targetMs)} ms`, waitMs <= targetMs);
      rows.push({ cells: [name, context.backend, ...[tookMs, waitMs, computedMs].map(figure), judged] });
    } finally {
      for (const cleanUp of cleanUps) await cleanUp();
    }
  };
  for (const [name, make] of Object.entries(WORST_REQUESTS).slice(0, context.quick ? 1 : undefined)) {
    await add(name, REQUEST_TARGET_MS, (own) => duringRequest(own, make()));
  }
  if (!context.quick) await add("100 conversations that begin at once", BURST_TARGET_MS, duringBurst);
  return rows;
}

export async function duringRequest(context, { code, request, answer }) {
  const gateway = await openGateway(context, [{ code }, { text: "{{output}}" }], { tools: LARGE_TOOLS });
  const send = async (body) => (await post(gateway.url, JSON.stringify(body))).reply;
  return longestWait(gateway, async () => {
    let reply = await send(request);
    if (reply.stop_reason === "tool_use") {
      const result = { type: "tool_result", tool_use_id: reply.content.at(-1).id, content: "answered" };
      const added = [
        { role: "assistant", content: reply.content },
        { role: "user", content: [result] },
      ];
      reply = await send({ ...request, container: reply.container.id, messages: [...request.messages, ...added] });
    }
    const said = reply.content?.at(-1).text ?? reply.error.message;
    assert.ok(said.startsWith(answer), said);
  });
}

async function duringBurst(context) {
  const gateway = await openGateway(context, pausingScript(5));
  const converse = async () => (await new Conversation(gateway.url).start()).finish();
  return longestWait(gateway, () => Promise.all(Array.from({ length: 100 }, converse)));
}
