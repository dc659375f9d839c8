import type { PenSettings } from "../config.ts";
import { deferred } from "../core/async.ts";
import { after } from "../core/clock.ts";
import { CallpenError, parseOrThrow } from "../core/errors.ts";
import { pollUntil } from "../core/retry.ts";
import type { Access } from "../gateway/access.ts";
import type { Handler } from "../gateway/app.ts";
import { isLoopback, type Listener, type ListenOptions, listen } from "../gateway/listener.ts";
import { openServer, type Server } from "../wiring/server.ts";
import { port as portSchema } from "./config-file.ts";
import { openAccess } from "./key-guard.ts";
import { type CassetteFlags, openModelAndTools } from "./model-and-tools.ts";
import { readTls, reloader } from "./reload.ts";
import { configFrom, type PenFlags, penSettings } from "./settings.ts";
import { dataDirOf, openStorage, type StorageFlags } from "./storage.ts";
import { warnOfUnused } from "./unused-settings.ts";
import { webhookFrom } from "./webhook-settings.ts";

const DEFAULT_PORT = 8787;
/** Within the 30 s that Kubernetes gives a pod before it kills it. */
const DRAIN_MS = 25_000;
const LAST_ERRORS_MS = 1000;

interface ServeFlags extends PenFlags, CassetteFlags, StorageFlags {
  port?: string;
  host?: string;
}

export async function serve(flags: ServeFlags): Promise<number> {
  const onHangUp = queueHangUps();
  const given = await configFrom(flags);
  const config = { ...given, logLevel: given.logLevel ?? "info" };
  const portFlag = flags.port === undefined ? undefined : Number(flags.port || Number.NaN);
  const port = parseOrThrow(portSchema, portFlag ?? config.port ?? DEFAULT_PORT, "invalid_option", "--port: ");
  const address = { host: flags.host ?? config.host, tls: await readTls(config) };
  const webhook = config.webhook && webhookFrom(config.webhook);
  const traces = config.traces && (await (await import("../observe/trace-export.ts")).exportTraces(config.traces));
  const modelAndTools = await openModelAndTools(config, flags);
  try {
    const settings = await penSettings(config, { ...modelAndTools, tracer: traces?.tracer });
    const storage = await openStorage(flags, config, settings.limits);
    const sso = config.oidc && (await (await import("./single-sign-on.ts")).openSso(config.oidc, storage, settings));
    const access = await openAccess(storage, dataDirOf(flags, config), config, sso);
    const warn = (message: string): void => settings.logger.warn({}, message);
    const replay = flags.checkTools ? "serve --replay --check-tools" : "serve --replay";
    const stored = { storage: flags.storage ?? config.storage, dataDir: flags.dataDir ?? config.dataDir };
    warnOfUnused({ ...config, ...stored }, flags.replay === undefined ? "serve" : replay, warn);
    if (!settings.upstream) warn("no model is named (--upstream), so only /mcp can run code");
    await checkExposure(address, access, settings);
    const server = await openServer(settings, {
      ...storage,
      access,
      webhook,
      audit: config.audit,
      history: config.history,
      links: config,
    });
    modelAndTools.onChange?.(server.setTools);
    await serveUntilStopped(server, async (handle) => {
      const listener = await listen(handle, port, address);
      onHangUp(reloader({ flags, config: given, tls: address.tls, server, listener, logger: settings.logger }));
      return listener;
    });
  } catch (error) {
    // A replay that never began would complain of its unused cassette, and hide the cause.
    await modelAndTools.close().catch(() => {});
    throw error;
  } finally {
    await traces?.close();
  }
  await modelAndTools.close();
  return 0;
}

/** Handles one SIGHUP at a time. One that comes while the gateway starts waits for the handler, and does not kill it. */
function queueHangUps(): (handler: () => Promise<void>) => void {
  const { promise: handler, resolve } = deferred<() => Promise<void>>();
  let last = Promise.resolve();
  process.on("SIGHUP", () => {
    last = last.then(async () => (await handler)());
  });
  return resolve;
}

async function checkExposure({ host, tls }: ListenOptions, access: Access, { logger }: PenSettings): Promise<void> {
  if (isLoopback(host)) return;
  if (!(await access.needsKeys())) {
    const cure = "Make one with `callpen keys create --tenant NAME`, or set oidc.";
    throw new CallpenError(
      "invalid_option",
      `Without keys callpen listens only on loopback, and not on ${host}. ${cure}`,
    );
  }
  if (!tls) logger.warn({ host }, "without `tls` in the config, keys and content cross the network in the clear");
}

async function serveUntilStopped(server: Server, open: (handle: Handler) => Promise<Listener>): Promise<void> {
  try {
    const listener = await open(server.handle);
    const stopped = untilStopped(listener, server);
    console.log(`callpen is listening on ${listener.url} (${server.sandbox.description})`);
    const signal = await stopped;
    // Requests get their errors before any connection is cut, since SDKs retry a cut one even if a host tool has run.
    after(LAST_ERRORS_MS, listener.close);
    await Promise.all([signal === "SIGINT" ? server.close() : server.handOver(), listener.drain()]);
  } finally {
    // This also runs after a failed start, which must not destroy the paused scripts that it found.
    await server.handOver();
  }
}

/** SIGINT stops at once. SIGTERM first lets requests finish, and code that has lost its request come to rest. */
function untilStopped(listener: Listener, { drain, isBusy }: Server): Promise<NodeJS.Signals> {
  const { promise, resolve } = deferred<NodeJS.Signals>();
  const stopped = new AbortController();
  // A repeat is ignored: `npx` passes on the signal that the terminal has sent too, which would cut the clean-up short.
  process.on("SIGINT", resolve).on("SIGTERM", () => {});
  process.once("SIGTERM", async (signal) => {
    after(DRAIN_MS, () => resolve(signal));
    drain();
    await listener.drain();
    await pollUntil(async () => !isBusy(), DRAIN_MS, stopped.signal).catch(() => {});
    resolve(signal);
  });
  return promise.finally(() => stopped.abort());
}
