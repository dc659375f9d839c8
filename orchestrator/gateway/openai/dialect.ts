// Both vendors have `/v1/models` and `/v1/files`, so there a request's headers say whose client it is.
const OPENAI_ROUTE = /^\/v1\/(?:chat|responses|containers)(?:\/|$)/;
const MESSAGES_ROUTE = /^\/v1\/messages(?:\/|$)/;

/** It may as well be a script that was written for Anthropic's shapes, and sends its key as a Bearer token. */
export function mayBeOpenAi({ headers }: Request): boolean {
  return !headers.has("anthropic-version") && !headers.has("x-api-key");
}

/** Whether to answer in OpenAI's shapes alone. On a shared route that takes the header which each of its SDKs sends. */
export function speaksOpenAi(request: Request): boolean {
  const { pathname } = new URL(request.url);
  if (OPENAI_ROUTE.test(pathname)) return true;
  if (!pathname.startsWith("/v1/") || MESSAGES_ROUTE.test(pathname)) return false;
  return mayBeOpenAi(request) && request.headers.has("x-stainless-lang");
}
