// The HTTP API as a fetch handler: what every request passes, and the doors.
import { Hono } from "hono";
import { routePath } from "hono/route";
import { newId } from "../core/ids.ts";
import { type Accounts, DEFAULT_TENANT } from "../core/quotas.ts";
import type { Observer } from "../observe/events.ts";
import type { Skills } from "../skills/skills.ts";
import type { Model } from "../upstreams/upstream.ts";
import type { Access } from "./access.ts";
import { containersRoutes } from "./containers/routes.ts";
import { Door, type DoorServices } from "./door.ts";
import type { Env } from "./env.ts";
import { errorResponse, failure, failureOf, idHeaders, refuse } from "./errors.ts";
import { filesRoutes } from "./files.ts";
import { claimUserOfHeader, whoOf } from "./identity.ts";
import { download } from "./links/download.ts";
import { type McpServices, mcpRoutes } from "./mcp/routes.ts";
import { messagesRoutes } from "./messages/routes.ts";
import { modelsRoutes } from "./models.ts";
import { responsesRoutes } from "./responses/routes.ts";
import { skillsRoutes } from "./skills/routes.ts";

/** What needs a tenant's key, and counts against its quota of requests. */
const TENANT_PATHS = ["/v1/*", "/mcp"];

export interface AppOptions extends Omit<DoorServices, "links">, McpServices {
  model: Model;
  skills: Skills;
  accounts: Accounts;
  observer: Observer | undefined;
  /** Under `serve`. In process the SDK calls with its default URL and any key, so nothing is checked. */
  server: { access: Access; routes: Hono<Env>; links: DoorServices["links"] } | undefined;
  /** Rejects with the reason if requests cannot be served. */
  checkReady(): Promise<void>;
}

export type Handler = (request: Request) => Promise<Response>;

export function createApp(options: AppOptions): Handler {
  const { model, files, limits, logger, accounts, observer, server, closing, checkReady } = options;
  const app = new Hono<Env>();
  const door = new Door({ ...options, links: server?.links ?? {} });

  app.use(async (c, next) => {
    const requestId = newId("req");
    const began = performance.now();
    c.set("requestId", requestId);
    c.set("askedAt", Date.now());
    if (!server) c.set("tenant", DEFAULT_TENANT);
    for (const [name, value] of Object.entries(idHeaders(requestId))) c.header(name, value);
    await next();
    const { method, path } = c.req;
    // The process log goes further than the audit log, so it has no users' names.
    const { user, userSource, ...who } = whoOf(c);
    const fields = { requestId, ...who, method, path, status: c.res.status, durationMs: performance.now() - began };
    // Writing the log blocks, so the response leaves first.
    setImmediate(() => logger[path.startsWith("/v1/") || path === "/mcp" ? "info" : "debug"](fields, "request"));
    observer?.note({ type: "request", ...fields, user, userSource, route: routePath(c, -1) });
  });

  if (server) {
    app.use(server.access.refuseNonLocal());
    app.route("/", server.routes);
  }
  for (const path of TENANT_PATHS) {
    if (server) app.use(path, server.access.require("tenant"));
    app.use(path, async (c, next) => {
      closing.throwIfAborted();
      const overQuota = await accounts.of(c.get("tenant")).spend("requestsPerMinute");
      if (overQuota) throw overQuota;
      claimUserOfHeader(c);
      return next();
    });
  }

  app.route("/v1/messages", messagesRoutes(door));
  app.post("/v1/chat/completions", async (c) => (await import("./chat/door.ts")).completeChat(c, door));
  app.get("/download", (c) => download(c, door.services, server?.access));
  app.route("/v1/responses", responsesRoutes(door));
  app.route("/v1/containers", containersRoutes(door.services));
  app.route("/v1/models", modelsRoutes(model, logger));
  app.route("/v1/files", filesRoutes(files, limits));
  app.route("/v1/skills", skillsRoutes(options.skills));
  if (server) app.route("/mcp", mcpRoutes(door, options));
  app.get("/healthz", (c) => c.json({ status: "ok" }));
  app.get("/readyz", async (c) => {
    await checkReady();
    return c.json({ status: "ready" });
  });

  app.notFound((c) => refuse(c, 404, `callpen has no route ${c.req.method} ${c.req.path}.`));
  const respondToError = (error: unknown, request: Request, requestId: string): Response =>
    errorResponse(
      request.signal.aborted ? failure(499, "The client is gone.") : failureOf(error, logger, requestId),
      request,
      requestId,
    );
  app.onError((error, c) => respondToError(error, c.req.raw, c.get("requestId")));

  return async (request) => {
    try {
      return await app.fetch(request);
    } catch (error) {
      // Hono handles only instances of Error, and an abort's reason can be anything.
      return respondToError(error, request, newId("req"));
    }
  };
}
