import { atMost, timesRow } from "../report/rows.mjs";
import { Conversation, pausingScript, post } from "../support/conversation.mjs";
import { openGateway } from "../support/gateway.mjs";
import { startHonoEcho } from "../support/hono-echo.mjs";
import { CHAT, playThrough, RESPONSES } from "../support/openai-doors.mjs";
import { alternate } from "../support/sampling.mjs";

export const counts = { others: 40, quick: 1 };

const TARGETS = [atMost(4), { text: "adds 10 ms", share: ({ median, itsMedian }) => (median - itsMedian) / 10 }];

export async function measure(context) {
  const { backend, count } = context;
  // Chat has code only with `code`. Each conversation on OpenAI's doors leaves an idle sandbox, which must make way.
  const { url } = await openGateway(context, pausingScript(26), { code: true, limits: { sandboxes: 5 } });
  const echoUrl = await startHonoEcho(context);
  const timesThrough = async (door) => (await playThrough(url, door)).slice(1, -1);
  let container;
  let exchanges;
  const found = await alternate(count, {
    async times() {
      const conversation = await new Conversation(url, container).start();
      container = conversation.container;
      // The last one calls the model. Each one before it resumes and pauses again.
      exchanges = (await conversation.finish()).slice(0, -1);
      return exchanges.map(({ ms }) => ms);
    },
    async others() {
      const times = [];
      for (const { body } of exchanges) times.push((await post(echoUrl, body)).ms);
      return times;
    },
    // A conversation on OpenAI's doors always has a new sandbox, so its baseline must too.
    messages: async () => (await (await new Conversation(url).start()).finish()).slice(0, -1).map(({ ms }) => ms),
    responses: () => timesThrough(RESPONSES),
    chat: () => timesThrough(CHAT),
  });
  const besideMessages = { backend, beside: "Messages", others: found.messages, targets: [atMost(1.3)] };
  return [
    timesRow({ title: "Pause and resume over HTTP", backend, ...found, beside: "Hono", targets: TARGETS }),
    timesRow({ title: "A pause through Responses", times: found.responses, ...besideMessages }),
    timesRow({ title: "A pause through chat completions", times: found.chat, ...besideMessages }),
  ];
}
