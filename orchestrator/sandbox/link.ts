import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import WebSocket from "ws";
import { CHUNK_BYTES, type FromGuest, type GuestMessage, type HostMessage, LINK_VERSION } from "../../protocol/link.ts";
import { type Deferred, deferred } from "../core/async.ts";
import { after, type Timer } from "../core/clock.ts";
import { messageOf } from "../core/errors.ts";
import { STEP_BYTES } from "../core/json-reader.ts";
import type { Limits } from "../core/limits.ts";
import { paced } from "../core/pace.ts";
import { encodePaced, isLarge } from "../core/paced-json.ts";
import { InOrder, parseFrame, parseLargeFrame } from "./frames.ts";

/** The same time that the supervisor waits for its first link. */
const HELLO_TIMEOUT_MS = 30_000;

/** One step of a transfer moves half a megabyte, and large libraries import in seconds. */
const REQUEST_TIMEOUT_MS = 60_000;
/** The most bytes that a result's list of files can take as JSON. */
const FILE_LIST_BYTES = 1001 * (6 * 255 + 64);

/** After this many heartbeats without a byte, either side drops the link. */
export const MAX_MISSED_HEARTBEATS = 4;

/** A stream that crosses a network asks for heartbeats: proxies cut an idle one, and a dead one may never end. */
export type LinkStream = Duplex & { heartbeatMs?: number };

/** What the guest sends back for a request: a chunk of a transfer, or a receipt. */
type Response = Buffer | FromGuest<"receipt">;

export interface LinkOptions {
  epoch: number;
  /** The run whose state the guest should send again, or 0. */
  run: number;
  maxFrameBytes: number;
}

export interface LinkEnd {
  reason: string;
  /** The guest broke the protocol, so it must not be linked again. */
  guestAtFault: boolean;
}

export interface LinkListener {
  /** Throws if the message is out of place, which ends the link. */
  onMessage(message: GuestMessage): void;
  onDrain(): void;
  onEnd(end: LinkEnd): void;
}

/** The largest frame that an honest guest sends: a full wave, a result with two outputs of control characters, or a chunk. */
export function maxFrameBytes({ callBytes, callsPerRun, callsInFlight, outputChars }: Limits): number {
  const cancelledIds = 16 * Math.max(callsPerRun, callsInFlight);
  return Math.max(callBytes + cancelledIds, 2 * 6 * outputChars + FILE_LIST_BYTES, CHUNK_BYTES) + 4096;
}

/** One WebSocket to a supervisor. Checks each frame's length, then its schema; the listener checks its state. */
export class Link {
  readonly #socket: WebSocket;
  readonly #hello = deferred<FromGuest<"hello">>();
  readonly #epoch: number;
  readonly #incoming = new InOrder();
  readonly #outgoing = new InOrder();
  #greeted = false;
  #reply: Deferred<Response> | undefined;
  #listener: LinkListener | undefined;
  #unheard: GuestMessage[] = [];
  #end: LinkEnd | undefined;
  #nextBeat: Timer | undefined;

  static async open(stream: LinkStream, options: LinkOptions): Promise<{ link: Link; hello: FromGuest<"hello"> }> {
    const link = new Link(stream, options);
    const timeout = after(HELLO_TIMEOUT_MS, () => link.#finish("the guest did not answer", false));
    return { link, hello: await link.#hello.promise.finally(timeout.cancel) };
  }

  private constructor(stream: LinkStream, { epoch, run, maxFrameBytes }: LinkOptions) {
    this.#epoch = epoch;
    this.#socket = new WebSocket("ws://sandbox/", {
      createConnection: () => stream as Socket,
      maxPayload: maxFrameBytes,
      perMessageDeflate: false,
      // A guest that pings and never reads would pile up the replies here.
      autoPong: false,
      // Masking protects proxies, and there are none; a zero mask spares Python the work of undoing it.
      generateMask: (mask) => mask.fill(0),
    });
    this.#socket.on("open", () => {
      this.send({ type: "hello", version: LINK_VERSION, epoch, run });
      if (stream.heartbeatMs) this.#startHeartbeat(stream, stream.heartbeatMs);
    });
    this.#socket.on("message", (data, binary) => this.#incoming.add(() => this.#receive(data as Buffer, binary)));
    this.#socket.on("error", (error: NodeJS.ErrnoException) =>
      this.#incoming.add(() => this.#finish(error.message, error.code?.startsWith("WS_ERR") === true)),
    );
    this.#socket.on("close", () => this.#incoming.add(() => this.#finish("the link closed", false)));
    stream.on("drain", () => this.#listener?.onDrain());
  }

  get isOpen(): boolean {
    return !this.#end;
  }

  get unsentBytes(): number {
    return this.#socket.bufferedAmount;
  }

  listen(listener: LinkListener): void {
    const endedBefore = this.#end;
    this.#listener = listener;
    for (const message of this.#unheard.splice(0)) this.#deliver(message);
    if (endedBefore) listener.onEnd(endedBefore);
  }

  send(message: HostMessage | Uint8Array): void {
    this.#outgoing.add(() => {
      if (this.#end) return;
      if (message instanceof Uint8Array) return this.#socket.send(message);
      if (!isLarge(message)) return this.#socket.send(JSON.stringify(message));
      return encodePaced(message).then(
        (frame) => this.#end || this.#socket.send(frame, { binary: false }),
        (error: unknown) => this.#finish(`a frame could not be written (${messageOf(error)})`, false),
      );
    });
  }

  /** Sends a preload or one step of a transfer, and waits for the guest's response. Rejects if the link ends first. */
  async request(message: HostMessage | Uint8Array): Promise<Response> {
    if (this.#end || this.#reply) throw new Error(this.#end?.reason ?? "a transfer is underway");
    this.#reply = deferred();
    const timeout = after(REQUEST_TIMEOUT_MS, () => this.#finish("the guest stalled on a request", true));
    this.send(message);
    return this.#reply.promise.finally(timeout.cancel);
  }

  close(): void {
    this.#listener = undefined;
    this.#finish("the host closed the link", false);
  }

  /** Counts missed heartbeats and not elapsed time, so that a stall of this process is not blamed on the guest. */
  #startHeartbeat(stream: Duplex, everyMs: number): void {
    let unanswered = 0;
    stream.on("data", () => {
      unanswered = 0;
    });
    const beat = (): void => {
      if (this.#socket.isPaused) unanswered = 0;
      if (unanswered++ === MAX_MISSED_HEARTBEATS) {
        this.#finish("the link went silent", false);
        return;
      }
      this.#socket.ping();
      this.#nextBeat = after(everyMs, beat);
    };
    this.#nextBeat = after(everyMs, beat);
  }

  #receive(data: Buffer, binary: boolean): Promise<void> | undefined {
    if (this.#end || (binary && this.#settle(data))) return;
    try {
      if (binary) throw new Error("not text");
      if (data.length > STEP_BYTES) return this.#receiveLarge(data);
      this.#take(parseFrame(data));
    } catch (error) {
      this.#refuseFrame(error);
    }
  }

  async #receiveLarge(data: Buffer): Promise<void> {
    this.#socket.pause(); // Or further frames would pile up here.
    try {
      const message = await parseLargeFrame(data);
      await paced(() => this.#end || this.#take(message));
    } catch (error) {
      this.#refuseFrame(error);
    }
    this.#socket.resume();
  }

  #take(message: GuestMessage): void {
    if (!this.#greeted) this.#greet(message);
    else if (message.type !== "receipt" || !this.#settle(message)) this.#deliver(message);
  }

  /** Hands a response to the request that waits for it. Returns false if none does. */
  #settle(reply: Response): boolean {
    const waiting = this.#reply;
    this.#reply = undefined;
    waiting?.resolve(reply);
    return waiting !== undefined;
  }

  #greet(message: GuestMessage): void {
    if (message.type !== "hello") {
      this.#finish(`the guest sent ${message.type} before hello`, true);
    } else if (message.version !== LINK_VERSION) {
      this.#finish(`the guest speaks version ${message.version} of the link, not ${LINK_VERSION}`, true);
    } else if (message.epoch !== this.#epoch) {
      this.#finish(`the guest is held under epoch ${message.epoch}, not ${this.#epoch}`, true);
    } else {
      this.#greeted = true;
      this.#hello.resolve(message);
    }
  }

  #deliver(message: GuestMessage): void {
    try {
      if (this.#listener) this.#listener.onMessage(message);
      else this.#unheard.push(message);
    } catch (error) {
      this.#refuseFrame(error);
    }
  }

  #refuseFrame(error: unknown): void {
    this.#finish(`the guest sent a bad frame (${messageOf(error)})`, true);
  }

  #finish(reason: string, guestAtFault: boolean): void {
    if (this.#end) return;
    this.#end = { reason, guestAtFault };
    this.#nextBeat?.cancel();
    // Deferred, since closing wakes the guest to exit, and whoever waits for a result should get the processor first.
    setImmediate(() => this.#socket.terminate());
    for (const waiting of [this.#hello, this.#reply]) waiting?.reject(new Error(reason));
    this.#listener?.onEnd(this.#end);
  }
}
