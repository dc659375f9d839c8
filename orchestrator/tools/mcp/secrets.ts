// Which parts of a server's settings are credentials. Pure.
import { hiding, type Secrets, withoutScheme } from "../../core/secrets.ts";
import type { McpServer } from "./server.ts";

const CREDENTIAL_NAME = /key|token|secret|passw|auth(?!or(?!iz))|credential|cookie|bearer|(?:^|[_-])(?:pat|pass|sig)$/i;
/** `TOKEN_FILE`, `AUTH_METHOD`, `SORT_KEY` and `MAX_TOKENS` hold no credential, and a result may well mention their values. */
const SETTING_NAME =
  /(?:file|path|dir|url|uri|type|mode|method|enabled|max_tokens|(?:partition|sort|primary|foreign|range|project|cache)[_-]?key)$/i;
const URL_PASSWORD = /:\/\/[^\s/:@]*:([^\s/]+)@/g;
const ASSIGNMENT = /([\w-]+)(?:=|: )([^&;]+)/g;

export function secretsOf({ address, variables }: McpServer): Secrets {
  const named = Object.entries({ ...variables, ...("url" in address ? address.headers : address.env) });
  const words = "url" in address ? [address.url] : address.args;
  const texts = [...words, ...named.map(([, value]) => value)];
  const afterFlags = words.flatMap((word, at) => (/^--[\w-]+$/.test(word) ? [[word, words[at + 1] ?? ""]] : []));
  const assigned = texts.flatMap((text) => [...text.matchAll(ASSIGNMENT)].map((match) => match.slice(1)));
  const credentials = [...named, ...afterFlags, ...assigned]
    .filter(([name = ""]) => CREDENTIAL_NAME.test(name) && !SETTING_NAME.test(name))
    .map(([, value = ""]) => withoutScheme(value));
  const passwords = texts.flatMap((text) => [...text.matchAll(URL_PASSWORD)].map(([, password = ""]) => password));
  return hiding([...credentials, ...passwords]);
}
