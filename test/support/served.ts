// `callpen serve` in this process, on loopback, with its store within the test's reach.
import { join } from "node:path";
import Anthropic from "@anthropic-ai/sdk";
import { onTestFinished } from "vitest";
import { openStorage } from "../../orchestrator/cli/storage.ts";
import { penSchema } from "../../orchestrator/config.ts";
import { Access } from "../../orchestrator/gateway/access.ts";
import { listen } from "../../orchestrator/gateway/listener.ts";
import { oidcSection } from "../../orchestrator/gateway/oidc/settings.ts";
import { scriptedUpstream } from "../../orchestrator/testing/index.ts";
import { openServer } from "../../orchestrator/wiring/server.ts";
import { defaultBackend } from "./backends.ts";
import { tempFolder } from "./child.ts";

export async function served({
  dataDir = tempFolder(),
  storage = "disk",
  databaseUrl,
  script = ["Hi."],
  quotas,
  keys = [],
  oidc,
  audit,
  history,
  port = 0,
  atEnd = onTestFinished,
  publicUrl,
  fileLinks,
  webhook,
  ...options
} = {}) {
  const sandbox = { ...defaultBackend.sandbox, warm: 0 };
  const settings = penSchema.parse({ upstream: scriptedUpstream(script), sandbox, ...options });
  const stored = await openStorage({ dataDir, storage, databaseUrl }, { quotas, audit }, settings.limits);
  const sso =
    oidc &&
    (await (
      await import("../../orchestrator/cli/single-sign-on.ts")
    ).openSso(oidcSection.parse(oidc), stored, settings));
  const server = await openServer(settings, {
    ...stored,
    access: new Access(stored.store.keys, keys, undefined, sso),
    audit,
    history,
    links: { publicUrl, fileLinks },
    webhook,
  });
  const { url, close: stopListening } = await listen(server.handle, port);
  const close = () => server.close().finally(stopListening);
  const handOver = () => server.handOver().finally(stopListening);
  atEnd(close);

  const clientWith = (apiKey: string) => new Anthropic({ baseURL: url, apiKey, authToken: null, maxRetries: 0 });
  /** A new key, with the two ways to use it. */
  async function keyFor(tenant: string | undefined, admin = false) {
    const key = await stored.store.keys.create({ tenant, admin, label: "" });
    const call = async (method: string, path: string) => {
      const response = await fetch(url + path, { method, headers: { "x-api-key": key.secret } });
      return { status: response.status, body: await response.json().catch(() => undefined) };
    };
    return { ...key, client: clientWith(key.secret), call };
  }
  return {
    ...stored,
    url,
    close,
    handOver,
    server,
    dataDir,
    keyFor,
    client: clientWith("any"),
    blobFolder: join(dataDir, "blobs"),
  };
}
