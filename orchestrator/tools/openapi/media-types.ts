// What a media type says about its content. Pure.

export const JSON_TYPE = "application/json";
export const FORM = "application/x-www-form-urlencoded";
export const MULTIPART = "multipart/form-data";
export const OCTETS = "application/octet-stream";

/** The type in lower case, without its parameters. */
export function essenceOf(type: string): string {
  return type.replace(/;.*/s, "").trim().toLowerCase();
}

export function isJson(type: string): boolean {
  return /[/+]json$/.test(essenceOf(type));
}

export function isText(type: string): boolean {
  return /^text\/|[/+-](?:json|ndjson|jsonl|xml|yaml|csv|javascript|graphql|urlencoded)$/.test(essenceOf(type));
}
