// The one way to make a request to another server, so that each goes through the proxy that the environment names.
import type { Agent as NodeAgent } from "node:http";
import type { Dispatcher, Pool } from "undici";
import { rootMessageOf } from "./errors.ts";
import { hasProxy, proxyFor } from "./proxy.ts";

/**
 * A `fetch` with connections of its own, so make it once and keep it. Node's gives up after 300 s without headers or
 * between chunks. With `silenceMs`, the wait for headers ends only by the request's signal, and the other after that time.
 */
export async function outboundFetch({ silenceMs }: { silenceMs?: number } = {}): Promise<typeof fetch> {
  // An application may have set up the global one, and undici is slow to load.
  if (!hasProxy() && silenceMs === undefined) return (url, init) => fetch(url, init);
  const undici = await import("undici");
  const dispatcher = await proxying(silenceMs === undefined ? {} : { headersTimeout: 0, bodyTimeout: silenceMs });
  return async (url, init) => {
    try {
      return (await undici.fetch(url as string, { ...(init as object), dispatcher })) as unknown as Response;
    } catch (error) {
      const proxy = !init?.signal?.aborted && proxyFor(new URL(url as string));
      // A TypeError, as from any `fetch`. It has no cause, since callers report only the deepest one.
      throw proxy ? new TypeError(`${rootMessageOf(error)} (through the proxy ${proxy.host})`) : error;
    }
  };
}

/** For a request that no proxy may read. Make it once and keep it. */
export async function directFetch(): Promise<typeof fetch> {
  const undici = await import("undici");
  const dispatcher = new undici.Agent();
  return async (url, init) =>
    (await undici.fetch(url as string, { ...(init as object), dispatcher })) as unknown as Response;
}

/** Only our commands use it, not the library. Host tools and cloud credential libraries call the global `fetch`. */
export async function proxyGlobalFetch(): Promise<void> {
  if (hasProxy()) (await import("undici")).setGlobalDispatcher(await proxying({}));
}

/** For a library that is built on `node:http`. Undefined if its requests to `url` go direct. */
export async function proxyAgentFor(url: URL): Promise<NodeAgent | undefined> {
  const proxy = proxyFor(url);
  if (!proxy) return undefined;
  if (url.protocol === "http:") return new (await import("http-proxy-agent")).HttpProxyAgent(proxy);
  const [{ HttpsProxyAgent }, tls] = await Promise.all([import("https-proxy-agent"), import("node:tls")]);
  const agent = new HttpsProxyAgent(proxy, { keepAlive: true });
  const connect = agent.connect.bind(agent);
  // For a server at an IP address, the agent would check the certificate against the proxy's name.
  agent.connect = (request, options) => {
    const checkServerIdentity: typeof tls.checkServerIdentity = (_, certificate) =>
      tls.checkServerIdentity(options.host ?? "", certificate);
    return connect(request, Object.assign(options, { checkServerIdentity }));
  };
  return agent;
}

/** A dispatcher that chooses a proxy for each origin, and so chooses again after a redirect. */
async function proxying(timeouts: Pool.Options): Promise<Dispatcher> {
  const { Agent, Pool, ProxyAgent } = await import("undici");
  const pool = (origin: string | URL, options: object): Pool => new Pool(origin, { ...options, ...timeouts });
  return new Agent({
    factory(origin, options) {
      const proxy = proxyFor(new URL(origin));
      // Plain HTTP is not tunnelled, since most proxies allow CONNECT only to port 443.
      return proxy ? new ProxyAgent({ uri: proxy.href, proxyTunnel: false, factory: pool }) : pool(origin, options);
    },
  });
}
