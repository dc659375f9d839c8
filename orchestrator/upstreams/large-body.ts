import { PIECE_WEIGHT, weighsMoreThan } from "../core/json-writer.ts";
import { stringifyPaced } from "../core/paced-json.ts";

/** An SDK writes up to this much in some tens of milliseconds. */
const MOST_LEFT_TO_SDK = 16 * PIECE_WEIGHT;

/** The clients of Azure, Bedrock and Vertex have these. They read the body themselves, and must get it as an object. */
const CLOUD_FIELDS = ["apiVersion", "awsSecretKey", "projectId"];

/** An SDK writes its JSON in one go. So a large body is written here, and given to it as a request option. */
export async function withBodyWritten<Options extends object>(
  options: Options,
  body: unknown,
  client: object,
): Promise<Options> {
  const takesText = "buildBody" in client && !CLOUD_FIELDS.some((field) => field in client);
  if (!takesText || !weighsMoreThan(body, MOST_LEFT_TO_SDK)) return options;
  const headers = { ...(options as { headers?: object }).headers, "content-type": "application/json" };
  return { ...options, headers, body: await stringifyPaced(body) };
}
