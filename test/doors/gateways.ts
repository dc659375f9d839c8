// Gateways that the tests of a file share. Each test keeps to tenants of its own.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect } from "vitest";
import { served } from "../support/served.ts";

/** Call it in a file or a `describe`. The gateway starts on first use, and is closed after the last test there. */
export function sharedGateway(options: () => object | Promise<object>): () => ReturnType<typeof served> {
  const cleanUps = [];
  let gateway: ReturnType<typeof served> | undefined;
  afterAll(async () => {
    for (const cleanUp of cleanUps.reverse()) await cleanUp();
  });
  async function start() {
    const dataDir = mkdtempSync(join(tmpdir(), "callpen-test-"));
    cleanUps.push(() => rmSync(dataDir, { recursive: true, force: true }));
    return served({ dataDir, atEnd: (close) => cleanUps.push(close), ...(await options()) });
  }
  return () => {
    gateway ??= start();
    return gateway;
  };
}

/** The approvals that an admin key can see, over HTTP. */
export function approvalsAt(url: string, key: string) {
  const call = (method: string, path = "") =>
    fetch(`${url}/admin/approvals${path}`, { method, headers: { "x-api-key": key } });
  const list = async () => (await (await call("GET")).json()).data;
  const waitFor = (count = 1) => expect.poll(list).toHaveLength(count);
  async function decide(verb: "approve" | "deny", count = 1) {
    await waitFor(count);
    for (const { id } of await list()) expect((await call("POST", `/${id}/${verb}`)).status).toBe(200);
  }
  return { list, waitFor, decide };
}
