import { z } from "zod";

/** An OpenAI-compatible embeddings endpoint. */
export interface EmbeddingsOptions {
  /** The base URL, such as `http://127.0.0.1:11434/v1`. */
  url: string;
  model: string;
  key?: string | undefined;
}

export interface ToolSearchOptions {
  /** With it, a search also finds tools by meaning. It is sent the tools' names and descriptions, and each query. */
  embeddings?: EmbeddingsOptions | undefined;
  /** Leaves the tool search of requests without code to the upstream, which must have its own. Default: false. */
  passThrough?: boolean | undefined;
}

export const embeddingsFields = {
  url: z
    .url({ protocol: /^https?$/, error: "must be a URL that starts with http:// or https://", abort: true })
    .refine((url) => !/^[^/]*\/\/[^/]*@|[?#]/.test(url), "must have no user, password, query or fragment")
    .refine((url) => !/\/embeddings\/*$/.test(url), "must be the base URL, without /embeddings")
    .transform((url) => (new URL(url).pathname === "/" ? new URL("/v1", url).href : url)),
  model: z.string().min(1),
};

/** `fetch` would quote a key with any other character in its error. */
const key = z.string().regex(/^[!-~]*$/, "must have no spaces or line ends");

export const toolSearchSchema = z.strictObject({
  embeddings: z.strictObject({ ...embeddingsFields, key: key.optional() }).optional(),
  passThrough: z.boolean().default(false),
});
