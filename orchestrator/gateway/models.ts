// The list of models, for both vendors' clients.
import { type Context, Hono } from "hono";
import { isObject } from "../core/json.ts";
import type { Logger } from "../core/logger.ts";
import type { Model, ModelCall } from "../upstreams/upstream.ts";
import { callerOf } from "./door.ts";
import type { Env } from "./env.ts";
import { mayBeOpenAi } from "./openai/dialect.ts";
import { unixTime } from "./openai/lists.ts";

type ModelInfo = Record<string, unknown>;

export function modelsRoutes(model: Model, logger: Logger): Hono<Env> {
  const routes = new Hono<Env>();
  const callOf = (c: Context<Env>): ModelCall => {
    const { headers, signal } = callerOf(c);
    return { headers, signal, mayRetry: false, logger };
  };

  routes.get("/", async (c) => {
    const { beta: _beta, ...query } = c.req.query();
    const isShared = mayBeOpenAi(c.req.raw);
    // OpenAI's list has no pages.
    const page = await model.listModels(isShared ? { limit: "1000", ...query } : query, callOf(c));
    const data = (page.data ?? []).map((info) => described(info, isShared));
    return c.json({ ...page, data, ...(isShared && { object: "list" }) });
  });

  routes.get("/:id{.+}", async (c) =>
    c.json(described(await model.describeModel(c.req.param("id"), callOf(c)), mayBeOpenAi(c.req.raw))),
  );
  return routes;
}

/** With `isShared` it has OpenAI's fields beside Anthropic's. No two have the same name. */
function described(info: ModelInfo, isShared: boolean): ModelInfo {
  const own = isObject(info.capabilities) ? info.capabilities : {};
  // Through callpen, every model that knows tools can call them from code.
  const capabilities = { ...own, code_execution: { supported: true } };
  const created = unixTime(Date.parse(String(info.created_at)) || 0);
  return { ...info, capabilities, ...(isShared && { object: "model", created, owned_by: "callpen" }) };
}
