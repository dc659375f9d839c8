// A turn for a client that sends back only text, its own tools' calls and their results. The rest of each reply, and
// the container, are kept here and put back.

import { Fold } from "../../../protocol/events.ts";
import type { Block, MessagesRequest, Reply, StreamEvent } from "../../../protocol/messages.ts";
import { ContainerNotFoundError } from "../../core/errors.ts";
import { extend } from "../../core/extend.ts";
import { type Identity, ownerOf } from "../../core/identity.ts";
import { paced } from "../../core/pace.ts";
import { digestOf } from "../../core/paced-json.ts";
import type { Entry } from "../../store/conversations.ts";
import { blocksOf, isCallFromCode, isRunCall, isToolResult, isToolUse } from "../../turn/blocks.ts";
import type { Caller } from "../../turn/caller.ts";
import { invalidRequest } from "../../turn/refusals.ts";
import type { DoorServices } from "../door.ts";
import { findReplies } from "./find.ts";
import { contentToKeep, type KeptReply, openCallsOf, restore, tellOfNewSandbox } from "./kept-reply.ts";
import { entryIdOf, KeyChain } from "./keys.ts";
import { withoutUnpaired } from "./unpaired.ts";

export interface RecallOptions {
  /** Names the user or the chat, where the client does. Replies are never found from another scope. */
  scope?: string | undefined;
  /** The blocks that the client will send back, if the door does not show it all of the reply's text. */
  shown?: ((content: Block[]) => Block[]) | undefined;
  /** Changes the request once it has its whole history and its container. No key depends on the change. */
  amend?: ((request: MessagesRequest) => Promise<MessagesRequest>) | undefined;
}

/** What a request goes on from. */
interface Recalled {
  /** With the kept replies in its history. */
  request: MessagesRequest;
  chain: KeyChain;
  parent: Entry<KeptReply> | undefined;
  /** The parent's key, if the request answers the parent's tool calls. */
  after: string | undefined;
  /** Whether it answers a pause in which a server call waits. The turn makes that safe to send again. */
  isResuming: boolean;
  /** Absent if the variables cannot be had. */
  container: KeptReply["container"];
  hadVariables: boolean;
}

/** An assistant's message may have the `id` of its reply, which tells it from another with the same words. */
export async function* respondWithRecall(
  services: DoorServices,
  given: MessagesRequest,
  caller: Caller,
  { scope = "", shown = (content) => content, amend }: RecallOptions = {},
): AsyncGenerator<StreamEvent> {
  const { turns, conversations } = services;
  const { tenant } = caller.who;
  const recalled = await recall(services, given, caller.who, scope);
  const hasCode = await turns.offersCode(recalled.request, tenant);
  if (hasCode && !recalled.after) await conversations.checkRoom(tenant);

  const fold = new Fold();
  const asker = extend(caller, { waitsToEnd: true, isRecalled: recalled.parent !== undefined });
  for await (const event of respondOnBranch(services, recalled, asker, amend)) {
    fold.add(event);
    const { content } = fold.reply;
    // With code even a plain reply is noted, so that its twin is known to be one. Without, only a call's thinking is.
    if (fold.isComplete && (hasCode || recalled.parent || (content.some(isToolUse) && contentToKeep(content)))) {
      await keep(services, tenant, recalled, fold.reply, await recalled.chain.keyOf(shown(content)));
    }
    yield event;
  }
}

/** The request as the model would get it, with the kept replies in its history. */
export async function withRecalledHistory(...given: Parameters<typeof recall>): Promise<MessagesRequest> {
  return (await recall(...given)).request;
}

async function recall(services: DoorServices, given: MessagesRequest, who: Identity, scope: string): Promise<Recalled> {
  const { messages } = given;
  const chain = new KeyChain(scope, ownerOf(who));
  const keys: (string | undefined)[] = [];
  for (const message of messages) keys.push(await paced(() => chain.add(message)));
  const { path: entries, index, hasLostTwin } = await findReplies(services.conversations, who.tenant, messages, keys);
  const path = entries.map(({ content }) => content);
  const parent = entries.at(-1);

  const lastReply = keys.findLastIndex(Boolean);
  const calls = messages
    .slice(lastReply, lastReply + 1)
    .flatMap(blocksOf)
    .filter(isToolUse);
  const added = messages.slice(lastReply + 1).flatMap(blocksOf);
  const isFromCode = calls.some(isCallFromCode);
  // Code cannot hear the user, so new words after a call from code mean that the run is given up.
  const answersCalls = isFromCode ? added.every(isToolResult) : calls.length > 0 && added.some(isToolResult);
  if (answersCalls && isFromCode && index !== lastReply) {
    const causes = "They were changed, or made for another user, or the conversation is no longer kept.";
    throw invalidRequest(`No code is waiting for the tool calls of the last assistant message. ${causes}`);
  }
  const after = answersCalls && index === lastReply ? parent?.content.key : undefined;
  const openCalls = openCallsOf(path);
  const container = parent?.content.container;
  const resumed = after ? openCalls : [];
  const restored = await paced(() => restore(messages, keys, path, resumed));
  return {
    request: { ...given, messages: await paced(() => withoutUnpaired(restored, resumed)) },
    chain,
    parent,
    after,
    isResuming: after !== undefined && openCalls.length > 0,
    container: after || openCalls.length === 0 ? container : undefined,
    hadVariables: container !== undefined || hasLostTwin,
  };
}

/**
 * Variables cannot be copied, so the first request to run code from a point in the conversation takes them. Any other,
 * such as an edit or a regeneration, gets a new container. This clears `recalled.container` if it does.
 */
async function* respondOnBranch(
  services: DoorServices,
  recalled: Recalled,
  caller: Caller,
  amend: RecallOptions["amend"] = async (request) => request,
): AsyncGenerator<StreamEvent> {
  const { turns, conversations } = services;
  const { request, container } = recalled;
  const inContainer = (): Promise<MessagesRequest> => amend(extend(request, { container: container?.id }));
  // A client that names a container has chosen what its branches share.
  if (container && (recalled.isResuming || request.container === container.id)) {
    return yield* turns.respond(await inContainer(), caller);
  }
  if (container && !request.container) {
    const { tenant, turnId } = caller.who;
    // Before the claim, which only a turn gives back.
    const amended = await inContainer();
    // A retry with an `Idempotency-Key` must become the same request as its first attempt.
    if (await conversations.claim(tenant, container.claim, await digestOf(caller.idempotencyKey ?? turnId))) {
      const unclaim = (): Promise<void> => conversations.unclaim(tenant, container.claim);
      try {
        return yield* unlessCodeRuns(turns.respond(amended, caller), caller.signal, unclaim);
      } catch (error) {
        if (!(error instanceof ContainerNotFoundError)) throw error;
      }
    }
  }
  recalled.container = undefined;
  if (recalled.hadVariables) tellOfNewSandbox(request.messages);
  yield* turns.respond(await amend(request), caller);
}

/** Passes the events on, and calls `then` once it is sure that the turn has started no code. */
async function* unlessCodeRuns(
  events: AsyncGenerator<StreamEvent>,
  signal: AbortSignal,
  then: () => Promise<void>,
): AsyncGenerator<StreamEvent> {
  let isOver = false;
  let isDue = true;
  const read = async (): Promise<StreamEvent | undefined> => {
    const { value: event } = await events.next().catch((error: unknown) => {
      isOver = true;
      throw error;
    });
    isOver ||= !event || event.type === "message_stop";
    if (event?.type === "content_block_start" && isRunCall(event.content_block)) isDue = false;
    return event;
  };
  const settle = async (): Promise<void> => {
    if (!(isOver && isDue)) return;
    isDue = false;
    // If this fails the next turn only loses its variables, and is told so.
    await then().catch(() => {});
  };
  try {
    for (let event = await read(); event; event = await read()) {
      await settle();
      yield event;
    }
  } finally {
    // A client that has left may not have read all that the turn did.
    while (signal.aborted && isDue && !isOver) await read().catch(() => {});
    await settle();
    await events.return(undefined);
  }
}

async function keep(
  services: DoorServices,
  tenant: string,
  recalled: Recalled,
  reply: Reply,
  key: string,
): Promise<void> {
  const { parent, after, isResuming, container, hadVariables } = recalled;
  const id = entryIdOf(String(reply.id), key);
  const lastsMs = services.limits.conversationMs;
  if (id === parent?.id) return services.conversations.renew(tenant, parent, lastsMs);
  const hasNewVariables = !isResuming && reply.content.some(isRunCall);
  const content: KeptReply = {
    key,
    content: contentToKeep(reply.content),
    after,
    container: hasNewVariables ? { id: (reply.container as { id: string }).id, claim: id } : container,
    wasTold: (hadVariables && !container) || undefined,
  };
  await services.conversations.add(tenant, { id, key, parent, content, lastsMs });
}
