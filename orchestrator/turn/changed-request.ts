// A request may answer the same pause as an earlier one, and yet ask the model something else: it has other text beside
// its results, say, or another system prompt. The code that has run must not run again, and the reply must be new.
import type { MessagesRequest } from "../../protocol/messages.ts";
import { paced } from "../core/pace.ts";
import { digestOf } from "../core/paced-json.ts";
import { allBlocks, isServerCall, isServerResult, isUpload } from "./blocks.ts";
import { withoutMarkers } from "./continuation.ts";
import { toModelHistory } from "./model-history.ts";
import type { Progress } from "./records.ts";
import { invalidRequest } from "./refusals.ts";
import { skillsIn } from "./skills.ts";

/** The digest of all in a request that can change the model's reply. Most continuations never need it. */
export type Question = () => Promise<string>;

export function questionOf(body: MessagesRequest, headers: Record<string, string>): Question {
  const { stream: _stream, container: _container, metadata: _metadata, messages, ...settings } = body;
  const digest = async (): Promise<string> => {
    const uploads = await paced(() => allBlocks(messages).filter(isUpload));
    const history = await paced(() => toModelHistory(messages));
    // Only if there are any, so that the digests that an earlier release stored still match.
    const skills = [skillsIn(body)].filter(Boolean);
    return digestOf([settings, history, uploads, headers["anthropic-beta"], ...skills], withoutMarkers);
  };
  let known: Promise<string> | undefined;
  return () => (known ??= digest());
}

/** What still holds of a response to another question: the work in the container, and none of the model's last reply. */
export function workIn({ content, containerId, runId, runAt, user, hostToolRan, end }: Progress): Partial<Progress> {
  const work = { containerId, runId, runAt, user, hostToolRan };
  if (runId === undefined) return { ...work, content: content.slice(0, content.findLastIndex(isServerResult) + 1) };
  if (end && content.some(isServerCall)) {
    throw invalidRequest(
      "These results were already sent in a request that differs from this one, and code that the model wrote for " +
        "that request is waiting. Send that request again unchanged, and go on from its response.",
    );
  }
  return { ...work, content, end };
}
