// Makes the SDK client for an upstream of the config. Each SDK is loaded on demand, and most are optional.
import { CallpenError } from "../core/errors.ts";
import { outboundFetch } from "../core/outbound.ts";
import { missingPeer } from "../core/peers.ts";
import { anthropicUpstream } from "../upstreams/anthropic.ts";
import { openaiUpstream } from "../upstreams/openai/upstream.ts";
import { scriptedUpstream } from "../upstreams/scripted.ts";
import type { Upstream } from "../upstreams/upstream.ts";
import { readData } from "./files.ts";
import { stepsOf } from "./script-file.ts";
import { DEFAULT_TIMEOUT_MS, type UpstreamConfig } from "./upstream-config.ts";

/** The SDKs insist on a key, and local servers ignore it. */
const NO_KEY = "none";

/** `place` is where the config has this upstream, for errors. */
export async function openUpstream(config: UpstreamConfig, place: string): Promise<Upstream> {
  if (config.type === "script") return scriptedUpstream(stepsOf(await readData(config.file), config.file));
  const key = config.keyEnv && keyIn(config.keyEnv, place);
  const timeout = config.timeoutMs ?? DEFAULT_TIMEOUT_MS;
  const common = {
    ...(config.url && { baseURL: config.url }),
    timeout,
    fetch: await outboundFetch({ silenceMs: timeout }),
  };
  const options = { ...common, streamIdleTimeout: null };

  switch (config.type) {
    case "anthropic": {
      const { Anthropic } = await import("@anthropic-ai/sdk");
      return anthropicUpstream(isolated(() => new Anthropic({ ...options, apiKey: key ?? NO_KEY })));
    }
    case "openai": {
      const { OpenAI } = await import("openai").catch(missingPeer("This upstream", "openai"));
      // Its log would quote a reply that it cannot parse.
      return openaiUpstream(isolated(() => new OpenAI({ ...common, apiKey: key ?? NO_KEY, logLevel: "off" })));
    }
    case "bedrock": {
      const { AnthropicBedrock } = await import("@anthropic-ai/bedrock-sdk").catch(
        missingPeer("This upstream", "@anthropic-ai/bedrock-sdk"),
      );
      return anthropicUpstream(
        isolated(() => new AnthropicBedrock({ ...options, awsRegion: config.region, apiKey: key })),
      );
    }
    case "vertex": {
      const { AnthropicVertex } = await import("@anthropic-ai/vertex-sdk").catch(
        missingPeer("This upstream", "@anthropic-ai/vertex-sdk"),
      );
      // Not `accessToken`, which the SDK ignores while it goes looking for default credentials.
      const bearer = { getRequestHeaders: async () => new Headers({ authorization: `Bearer ${key}` }) };
      const project = { region: config.region, projectId: config.project, ...(key && { authClient: bearer as never }) };
      return anthropicUpstream(isolated(() => new AnthropicVertex({ ...options, ...project })));
    }
  }
}

export function keyIn(variable: string, place: string): string {
  const key = process.env[variable]?.trim();
  // A key that no header can hold would be quoted in the error of every request.
  if (key && /^[ -~]+$/.test(key)) return key;
  const fault = key ? "holds a line break or another character that no key has" : "is not set";
  throw new CallpenError("invalid_option", `${place}: the environment variable ${variable} ${fault}.`);
}

/**
 * The SDKs' constructors read keys, URLs and extra headers from the environment, and no option turns all of that off.
 * Those are meant for other servers than the config's, so they are out of sight while a client is made.
 */
function isolated<Client>(construct: () => Client): Client {
  const hidden = Object.entries(process.env).filter(([name]) => /^(?:ANTHROPIC|OPENAI)_/.test(name));
  for (const [name] of hidden) delete process.env[name];
  try {
    return construct();
  } finally {
    Object.assign(process.env, Object.fromEntries(hidden));
  }
}
