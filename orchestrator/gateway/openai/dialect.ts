const OPENAI_ROUTE = /^\/v1\/(?:chat|responses|containers)(?:\/|$)/;
const MESSAGES_ROUTE = /^\/v1\/messages(?:\/|$)/;

/**
 * Whether to answer in OpenAI's shapes. Both vendors have `/v1/models` and `/v1/files`, so there the headers decide:
 * OpenAI's clients send a Bearer key, and Anthropic's always send their version.
 */
export function speaksOpenAi({ url, headers }: Request): boolean {
  const { pathname } = new URL(url);
  if (OPENAI_ROUTE.test(pathname)) return true;
  if (!pathname.startsWith("/v1/") || MESSAGES_ROUTE.test(pathname)) return false;
  return headers.has("authorization") && !headers.has("anthropic-version") && !headers.has("x-api-key");
}
