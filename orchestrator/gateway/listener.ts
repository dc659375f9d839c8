import { once } from "node:events";
import { createServer, type Server } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { type AddressInfo, isIPv6 } from "node:net";
import { getRequestListener } from "@hono/node-server";
import { CallpenError, messageOf } from "../core/errors.ts";
import { noteConnection } from "../core/pace.ts";
import type { Handler } from "./app.ts";

/** Longer than clients and load balancers keep an idle connection, so we never close one that they would reuse. */
const KEEP_ALIVE_MS = 120_000;
/** Enough to upload the largest file over a slow tunnel. */
const REQUEST_TIMEOUT_MS = 1_800_000;
const DRAIN_POLL_MS = 50;

export interface ListenOptions {
  host?: string | undefined;
  /** The certificate and its key, as PEM text. */
  tls?: { cert: string; key: string } | undefined;
}

export interface Listener {
  url: string;
  /** Takes no more connections, and resolves when the requests underway have been answered. */
  drain(): Promise<void>;
  /** Cuts every connection. */
  close(): void;
}

export function isLoopback(host = "localhost"): boolean {
  return /^(?:localhost|127\.\d+\.\d+\.\d+|::1)$/.test(host);
}

export async function listen(
  handler: Handler,
  port: number,
  { host = "127.0.0.1", tls }: ListenOptions = {},
): Promise<Listener> {
  const options = { keepAliveTimeout: KEEP_ALIVE_MS, noDelay: true, requestTimeout: REQUEST_TIMEOUT_MS };
  const onRequest = getRequestListener(async (request, { incoming }) => {
    const response = await handler(request);
    // A body that was refused halfway would otherwise stall, and take the client's next request down with it.
    if (!incoming.complete) incoming.removeAllListeners("data").resume();
    return response;
  });
  let server: Server;
  try {
    server = tls ? createTlsServer({ ...options, ...tls }, onRequest) : createServer(options, onRequest);
  } catch (cause) {
    throw new CallpenError("invalid_option", `tls: the certificate and key cannot be used: ${messageOf(cause)}`, {
      cause,
    });
  }
  server.on("connection", noteConnection);
  await once(server.listen(port, host), "listening").catch((cause: unknown) => {
    throw new CallpenError("invalid_option", `Cannot listen on port ${port}: ${messageOf(cause)}`, { cause });
  });
  return {
    url: `${tls ? "https" : "http"}://${isIPv6(host) ? `[${host}]` : host}:${(server.address() as AddressInfo).port}`,
    async drain() {
      // A connection that is busy now would stay open once it is idle.
      const poll = setInterval(() => server.closeIdleConnections(), DRAIN_POLL_MS);
      await new Promise((resolve) => server.close(resolve));
      clearInterval(poll);
    },
    close() {
      server.close();
      server.closeAllConnections();
    },
  };
}
