// What the operator says about a source.
import { z } from "zod";
import { type ForwardHeaders, forwardHeadersSchema } from "../../core/forward-headers.ts";
import { isObject } from "../../core/json.ts";
import { MIB } from "../../core/limits.ts";
import { httpMethods } from "../define.ts";

/** In tags and names, `*` stands for any text. A name is an `operationId`, or the tool's name. */
export interface OperationFilter {
  tags?: string | readonly string[] | undefined;
  methods?: string | readonly string[] | undefined;
  names?: string | readonly string[] | undefined;
}

export interface OpenApiSource {
  /** The document: the path of a JSON or YAML file, a URL, or the parsed object. */
  spec: string | object;
  /** Every request goes under it. Default: the document's first server. */
  baseUrl?: string | undefined;
  /** Goes before each tool's name. */
  name?: string | undefined;
  /** Sent with every request. */
  headers?: Readonly<Record<string, string>> | undefined;
  /** Added to every request, for a service that takes its key in the query. */
  query?: Readonly<Record<string, string>> | undefined;
  /** The headers of the client's request that go on to the service, such as the end user's own token. */
  forwardHeaders?: ForwardHeaders | undefined;
  /** Offers only the operations that match all of its keys. */
  include?: OperationFilter | undefined;
  /** Leaves out the operations that match any of its keys. */
  exclude?: OperationFilter | undefined;
  /** Keeps the tools out of the prompt. Default: true if there are more than 30. */
  deferLoading?: boolean | undefined;
  /** The longest reply that is read, after decompression. Default: 16 MiB. */
  maxReplyBytes?: number | undefined;
}

export const isUrl = (spec: string): boolean => /^https?:\/\//i.test(spec);

const text = z.union([z.string(), z.int(), z.boolean()], "must be a string: put it in quotes").transform(String);
const patterns = z.preprocess((given) => [given].flat(), z.array(z.string().min(1)).min(1));
const filter = z.strictObject({
  tags: patterns.optional(),
  methods: httpMethods.optional(),
  names: patterns.optional(),
});

export const sourceName = z.string().regex(/^[\w-]{1,64}$/, "must have only letters, digits, _ and -");

export const sourceSchema = z.strictObject({
  spec: z.union([z.string().min(1), z.custom<object>(isObject)], "must be a path, a URL or the document itself"),
  baseUrl: z.string().min(1).optional(),
  name: sourceName.optional(),
  headers: z.record(z.string(), text).default({}),
  query: z.record(z.string(), text).default({}),
  forwardHeaders: forwardHeadersSchema.optional(),
  include: filter.optional(),
  exclude: filter.optional(),
  deferLoading: z.boolean().optional(),
  maxReplyBytes: z
    .int()
    .positive()
    .max(64 * MIB)
    .default(16 * MIB),
});

export type Source = z.output<typeof sourceSchema>;
