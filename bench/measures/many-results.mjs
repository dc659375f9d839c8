// A script asks for 64 results of 12 MB at once. How much memory does the gateway need, beyond what the handlers hold?
import assert from "node:assert/strict";
import { figure, verdict } from "../report/rows.mjs";
import { post } from "../support/conversation.mjs";
import { openGateway } from "../support/gateway.mjs";
import { peakGrowthMb } from "../support/processes.mjs";
import { Unmeasurable } from "../support/unmeasurable.mjs";
import { LARGE_TOOLS, READ_DOCUMENTS, requestWith, WRITE_DOCUMENTS } from "../support/worst-requests.mjs";

export const title = "The gateway's memory for 64 results of 12 MB";
export const columns = ["Backend", "Arrived (MB)", "Peak growth (MB)", "Target"];
export const oneBackend = true;

const TARGET_MB = 200;

export async function measure(context) {
  if (process.platform !== "linux") throw new Unmeasurable("This needs Linux.");
  if (context.quick) throw new Unmeasurable("This needs 1 GB of memory, so a quick run leaves it out.");
  const script = [{ code: WRITE_DOCUMENTS }, "Written.", { code: READ_DOCUMENTS }, "{{output}}"];
  const { url, pid } = await openGateway(context, script, { tools: LARGE_TOOLS });
  const request = requestWith();
  const send = async () => (await post(url, JSON.stringify(request))).reply.content;
  request.messages.push({ role: "assistant", content: await send() }, { role: "user", content: "Read them." });

  let arrived;
  const growthMb = await peakGrowthMb(pid, async () => {
    arrived = Number((await send()).at(-1).text);
  });
  assert.equal(arrived, 64 * 12e6);
  return [
    {
      cells: [
        context.backend,
        figure(arrived / 1e6),
        figure(growthMb),
        verdict(`${TARGET_MB} MB`, growthMb <= TARGET_MB),
      ],
    },
  ];
}
