import { once } from "node:events";
import { gzipSync } from "node:zlib";
import { describe, expect, test, vi } from "vitest";
import { content, oneOperation, sendJson, signatureOf, startService, TOKEN } from "./services.ts";

const answering = (type: string | undefined, body: string | Buffer, status = 200, headers = {}) => ({
  answer: (_request, response) =>
    response.writeHead(status, { ...(type && { "content-type": type }), ...headers }).end(body),
});
const ok = (reply: object) => ({ responses: { 200: reply } });
const BINARY = Buffer.from([0, 255, 10]);

test.for([
  ["JSON, exactly", content({ type: "integer" }), "application/json", "9007199254740993", "9007199254740993", "int"],
  ["a JSON string", content({ type: "string" }), "application/json", '"a\\nb"', "a\nb", "str"],
  ["JSON with a BOM", content({ type: "object" }, "*/*"), "application/json", "\ufeff{}", "{}", "dict"],
  ["no content for JSON", content({ type: "object" }), undefined, "", "null", "dict"],
  ["Latin-1", content({}, "text/csv"), "text/csv; charset=iso-8859-1", Buffer.from([0xe9]), "é", "str"],
  ["text that is none", content({}, "text/csv"), "text/csv", BINARY, BINARY, "str"],
  ["an image", content(undefined, "image/png"), "image/png", BINARY, BINARY, "bytes"],
  [
    "bytes that could be text",
    content({ format: "binary" }, "a/b"),
    "a/b; charset=utf-8",
    "x",
    Buffer.from("x"),
    "bytes",
  ],
  ["bytes that are not documented", {}, "application/pdf", "%PDF", Buffer.from("%PDF"), "Any"],
])("a reply reaches the code as its type says: %s", async ([, documented, type, body, result, shown]) => {
  const { call, tool } = await oneOperation(ok(documented), answering(type, body));
  expect(await call()).toEqual(result);
  expect(signatureOf(tool, "plain")).toContain(`op() -> ${shown}\n`);
});

test("the headers that the document describes come on request, and never a cookie", async () => {
  const documented = { ...content({}), headers: { Link: {}, "Set-Cookie": {} } };
  const headers = { link: "<next>", "set-cookie": "a=b", "x-other": "1" };
  const { call, received } = await oneOperation(ok(documented), answering("application/json", "[1]", 200, headers));
  expect(await call({ with_headers: true })).toBe('{"status":200,"headers":{"link":"<next>"},"body":[1]}');
  expect(await call({ with_headers: false })).toBe("[1]");
  expect(received[1].headers).toMatchObject({ accept: "application/json, */*;q=0.1" });
  expect(received[1].headers.cookie).toBeUndefined();
});

describe("a failure", () => {
  test("has its status and its body, and is not tried again", async () => {
    const setup = answering("application/json", '{"detail":"slow down"}', 429, { "retry-after": "3" });
    const { call, received } = await oneOperation({}, setup);
    await expect(call()).rejects.toThrow('HTTP 429 (Retry-After: 3): {"detail":"slow down"}');
    expect(received).toHaveLength(1);
  });

  test("of a write's connection says that the write may have happened", async () => {
    const { call, received } = await oneOperation(
      {},
      { method: "post", answer: (_request, response) => response.destroy() },
    );
    await expect(call()).rejects.toThrow(/^The request failed: .* may have had its effect, and was not repeated/);
    expect(received).toHaveLength(1);
  });

  test("is cut short without leaving half of a credential", async () => {
    const body = `${"x".repeat(7980)}${TOKEN} ${"y".repeat(100_000)}`;
    const own = await oneOperation({}, { ...answering("text/plain", body, 500), query: { api_key: TOKEN } });
    const users = await oneOperation({}, { ...answering("text/plain", body, 500), forwardHeaders: ["x-token"] });
    for (const failing of [() => own.call(), () => users.call({}, { headers: { "x-token": TOKEN } })]) {
      await expect(failing()).rejects.toThrow(/^HTTP 500: x+\[redacted\]…$/);
    }
  });
});

test("the operator's credential is hidden in text and in bytes", async () => {
  const headers = { Authorization: `Bearer ${TOKEN}` };
  expect(await (await oneOperation({}, { ...answering("text/plain", `a ${TOKEN}`), headers })).call()).toBe(
    "a [redacted]",
  );
  const setup = answering("application/zip", Buffer.concat([BINARY, Buffer.from(TOKEN)]));
  const bytes = await (await oneOperation({}, { ...setup, headers })).call();
  expect(bytes).toEqual(Buffer.concat([BINARY, Buffer.from("[redacted]")]));
});

test("no credential comes back in bytes, not a user's and not beside the headers", async () => {
  const setup = answering("application/zip", Buffer.concat([BINARY, Buffer.from(TOKEN)]));
  const hidden = Buffer.concat([BINARY, Buffer.from("[redacted]")]);
  const users = await oneOperation({}, { ...setup, forwardHeaders: ["x-token"] });
  expect(await users.call({}, { headers: { "x-token": TOKEN } })).toEqual(hidden);
  const own = await oneOperation(ok({ headers: { Link: {} } }), { ...setup, query: { api_key: TOKEN } });
  expect(JSON.parse(await own.call({ with_headers: true })).body).toBe(hidden.toString("base64"));
});

describe("a reply is bounded", () => {
  test("after decompression, and to the byte", async () => {
    const setup = answering("text/plain", gzipSync("x".repeat(100_000)), 200, { "content-encoding": "gzip" });
    expect(await (await oneOperation({}, { ...setup, maxReplyBytes: 100_000 })).call()).toHaveLength(100_000);
    const { call } = await oneOperation({}, { ...setup, maxReplyBytes: 99_999 });
    await expect(call()).rejects.toThrow("HTTP 200, but the reply is over 99999 bytes (maxReplyBytes).");
  });

  test.for([200, 500])("if it never ends, with status %i, and its connection is closed", async (status) => {
    let closed: Promise<unknown>;
    const answer = (_request, response) => {
      closed = once(response, "close");
      const more = () => response.write("x".repeat(100_000));
      response.writeHead(status).on("drain", more);
      more();
    };
    await expect((await oneOperation({}, { answer, maxReplyBytes: 500_000 })).call()).rejects.toThrow(`HTTP ${status}`);
    await closed;
  });

  test("in time, by the call's signal and by closing the source", async () => {
    const { call, close, received } = await oneOperation({}, { answer() {} });
    const stop = new AbortController();
    const [first, second] = [call({}, { signal: stop.signal }), call()];
    await vi.waitFor(() => expect(received).toHaveLength(2));
    stop.abort(new Error("no longer wanted"));
    await expect(first).rejects.toThrow("no longer wanted");
    await close();
    await expect(second).rejects.toThrow("closed during the call");
    await expect(call()).rejects.toThrow("the call was not made");
  });
});

describe("a redirect", () => {
  const redirecting = (status: number, location: string, method = "get") => {
    const answer = ({ url }, response) =>
      url.startsWith("/v1/things") ? response.writeHead(status, { location }).end() : sendJson(response, "there");
    return oneOperation(
      { requestBody: content({}) },
      { method, answer, headers: { "x-key": TOKEN }, query: { key: "k" } },
    );
  };

  test.for([
    [301, "get", "GET", ""],
    [307, "post", "POST", "1"],
    [308, "put", "PUT", "1"],
    [303, "post", "GET", ""],
    [302, "delete", "GET", ""],
  ])("under the base URL is followed: %i after %s", async ([status, method, then, body]) => {
    const last = await (await redirecting(status, "other?a=1", method)).sent(method === "get" ? {} : { body: 1 });
    expect([last.method, last.url, `${last.body}`, last.headers["x-key"]]).toEqual([
      then,
      "/v1/other?a=1&key=k",
      body,
      TOKEN,
    ]);
  });

  test.for(["/admin", "/v10", "/v1/../admin", "/v1/%2e%2e/admin", "/v1/..%2Fadmin", "OTHER/v1/x?signature=secret"])(
    "to %s is not",
    async (location) => {
      const other = await startService();
      const { call, received } = await redirecting(302, location.replace("OTHER", other.url));
      await expect(call()).rejects.toThrow(/^HTTP 302: a redirect to http:[/\d.:]+ is outside the base URL/);
      expect([received.length, other.received.length]).toEqual([1, 0]);
    },
  );

  test("fails if it goes in a circle, or would turn a write that was not made into a read", async () => {
    await expect((await redirecting(302, "things")).call()).rejects.toThrow("more than 5 redirects");
    await expect((await redirecting(301, "other", "post")).call()).rejects.toThrow("the POST was not sent again");
  });
});
