// Reads the one document that the operator named. A `$ref` is followed only inside it, and only when it is needed.
import { createReadStream } from "node:fs";
import { readUpTo } from "../../core/async.ts";
import { rootMessageOf } from "../../core/errors.ts";
import { hasMoreValuesThan, isObject } from "../../core/json.ts";
import { MIB } from "../../core/limits.ts";
import { outboundFetch } from "../../core/outbound.ts";
import { decodeUtf8 } from "../../core/user-files.ts";
import { resolveRef } from "../json-schema.ts";
import { isUrl } from "./settings.ts";

// GitHub's description has 13 MB, and about 250,000 values.
const MAX_BYTES = 64 * MIB;
const MAX_VALUES = 5_000_000;
const FETCH_TIMEOUT_MS = 60_000;

/** An object of the document. Nothing about it has been checked. */
export type Node = Record<string, unknown>;

export const nodeOf = (value: unknown): Node => (isObject(value) ? value : {});
export const textOf = (value: unknown): string => (typeof value === "string" ? value.trim() : "");

export class Document {
  readonly root: Node;
  readonly version: "2.0" | "3.0" | "3.1";

  constructor(root: unknown) {
    this.root = nodeOf(root);
    const { openapi, swagger } = this.root;
    // Without quotes, YAML reads `2.0` as the number 2.
    const version = String(openapi ?? swagger).replace(/^\d$/, "$&.0");
    const known = (["2.0", "3.0", "3.1"] as const).find((each) => `${version}.`.startsWith(`${each}.`));
    if (!(openapi ?? swagger)) throw new Error("it is no OpenAPI document: it has no key openapi or swagger");
    if (!known) throw new Error(`its version is ${version}, and callpen reads Swagger 2.0 and OpenAPI 3.0 and 3.1`);
    // A few YAML aliases can stand for an endless document.
    if (hasMoreValuesThan(root, MAX_VALUES)) throw new Error(`it has more than ${MAX_VALUES} values, or holds itself`);
    this.version = known;
  }

  target(ref: string): unknown {
    if (ref.startsWith("#/")) return resolveRef(this.root, ref);
    throw new Error(`$ref ${ref} is not a path inside the document. Bundle the document into one file`);
  }

  /** The object that a value stands for, through any `$ref`s. The keys beside a `$ref` win. */
  follow(value: unknown): Node {
    const seen = new Set<string>();
    let node = nodeOf(value);
    while (typeof node.$ref === "string") {
      const { $ref, ...beside } = node;
      if (seen.has($ref)) throw new Error(`$ref ${$ref} leads only to itself`);
      seen.add($ref);
      node = { ...nodeOf(this.target($ref)), ...beside };
    }
    return node;
  }

  /** The URL of the first server, which may be relative. */
  firstServer(): string {
    const { servers, schemes, host, basePath } = this.root;
    if (this.version === "2.0") {
      const scheme = Array.isArray(schemes) && !schemes.includes("https") ? "http" : "https";
      return `${host ? `${scheme}://${host}` : ""}${textOf(basePath) || "/"}`;
    }
    const { url, variables } = nodeOf(Array.isArray(servers) && servers[0]);
    const fill = (whole: string, name: string): string => String(nodeOf(nodeOf(variables)[name]).default ?? whole);
    return textOf(url).replace(/\{([^{}]+)\}/g, fill) || "/";
  }
}

/** `headers` go with the request for a URL. */
export async function readDocument(spec: string | object, headers: Record<string, string>): Promise<Document> {
  if (typeof spec !== "string") return new Document(spec);
  const { bytes, isCut } = await readUpTo(
    isUrl(spec) ? await download(spec, headers) : createReadStream(spec),
    MAX_BYTES,
  );
  if (isCut) throw new Error(`it is longer than ${MAX_BYTES} bytes`);
  return new Document(await parse(decodeUtf8(bytes)));
}

async function download(url: string, headers: Record<string, string>): Promise<Response["body"]> {
  const fetch = await outboundFetch();
  // `fetch` would take a header such as X-Api-Key along to another host.
  const redirect = Object.keys(headers).length > 0 ? "manual" : "follow";
  const signal = AbortSignal.timeout(FETCH_TIMEOUT_MS);
  const response = await fetch(url, { headers, redirect, signal }).catch((error: unknown) => {
    throw new Error(rootMessageOf(error));
  });
  if (response.ok) return response.body;
  await response.body?.cancel();
  throw new Error(`its server answered HTTP ${response.status}`);
}

async function parse(text: string): Promise<unknown> {
  try {
    return JSON.parse(text);
  } catch {
    // Not `yaml`, which reads the config: it keeps a syntax tree, and takes about four times as long.
    const { load, CORE_SCHEMA, mergeTag } = await import("js-yaml");
    return load(text, { schema: CORE_SCHEMA.withTags(mergeTag), maxTotalMergeKeys: MAX_VALUES });
  }
}
