// Where a source's requests may go. Pure.

/** Throws unless it is a URL that paths can be added to. It is never quoted, since some hold a key. */
export function parseBaseUrl(text: string): URL {
  const url = URL.parse(text);
  if (!url || !/^https?:$/.test(url.protocol)) throw new Error("baseUrl must start with http:// or https://");
  if (url.username || url.password) throw new Error("baseUrl has a user or a password; put them in headers");
  if (url.search || url.hash) throw new Error("baseUrl has a query or a fragment; put the parameters in query");
  return url;
}

/** A document that was downloaded may change at any time, so it cannot send the credentials to another host. */
export function defaultBaseUrl(server: string, specUrl: URL | undefined): URL {
  const url = server.includes("{") ? null : URL.parse(server, specUrl?.href);
  if (!url) throw new Error("the document has no complete URL of a server, so give a baseUrl");
  if (specUrl && url.origin !== specUrl.origin) {
    throw new Error(`the document names a server at ${url.origin}. To send requests there, give it as baseUrl`);
  }
  return parseBaseUrl(url.href);
}

export function isUnder(url: URL, base: URL): boolean {
  const isInside = `${url.pathname}/`.startsWith(base.pathname.replace(/\/?$/, "/"));
  return url.origin === base.origin && !url.username && !url.password && isInside && !hasDotSegment(url.pathname);
}

/** Proxies and servers decode a path, some of them twice, before they resolve `..`. Some take `\` or `;` to end it. */
export function hasDotSegment(path: string): boolean {
  const decode = (text: string): string =>
    text.replace(/%([\da-f]{2})/gi, (_all, hex: string) => String.fromCharCode(Number.parseInt(hex, 16)));
  return /[/\\]\.\.?(?:[/\\;?#]|$)/.test(decode(decode(path)));
}
