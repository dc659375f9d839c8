// Services echo their credentials, mostly in errors. Whatever one says passes through here first. Pure.

/** Hiding a password such as `postgres` wherever that word occurs would ruin results. */
const MIN_CHARS_IN_DATA = 12;
const MIN_CHARS_IN_ERRORS = 4;

export interface Secrets {
  hideInData(text: string): string;
  hideInError(text: string): string;
}

/** Hides each credential as it is, and as JSON and URLs spell it. */
export function hiding(credentials: string[]): Secrets {
  const spellings = credentials.flatMap((secret) => {
    const inJson = JSON.stringify(secret).slice(1, -1);
    return [secret, inJson, inJson.replaceAll("/", "\\/"), encodeURIComponent(secret.toWellFormed())];
  });
  // Longest first, since one may contain another.
  const secrets = [...new Set(spellings)].sort((one, other) => other.length - one.length);
  const hide = (minChars: number) => (text: string) =>
    secrets.reduce((rest, secret) => (secret.length < minChars ? rest : rest.replaceAll(secret, "[redacted]")), text);
  return { hideInData: hide(MIN_CHARS_IN_DATA), hideInError: hide(MIN_CHARS_IN_ERRORS) };
}

export function withoutScheme(credential: string): string {
  return credential.trim().replace(/^(?:Bearer|Basic|Token)\s+/i, "");
}
