// One call's input as an HTTP request. The code chooses values, and never the shape of the request around them.
import { hasMoreValuesThan } from "../../core/json.ts";
import type { HttpMethod } from "../define.ts";
import { hasDotSegment } from "./base-url.ts";
import { headerValue, type Payload, payloadOf } from "./body.ts";
import { type Operation, type Parameter, PLACEHOLDER } from "./operation.ts";
import { asItIs, type Pair, pairsIn, percentEncoded, textIn } from "./styles.ts";

// Servers refuse far less. These keep the encoding short enough for the event loop.
const MAX_PARAMETER_CHARS = 64 * 1024;
const MAX_FORM_VALUES = 10_000;

export interface ApiRequest {
  method: HttpMethod;
  /** What follows the base URL, up to the query. All but `headers` are percent-encoded. */
  path: string;
  query: string[];
  cookies: Pair[];
  headers: Pair[];
  payload: Payload | undefined;
}

export async function requestOf(
  operation: Operation,
  input: Record<string, unknown>,
  accepted: string | undefined,
): Promise<ApiRequest> {
  const { method, parameters, body } = operation;
  const values = new Map(Object.entries(input));
  const given = (place: Parameter["place"]): [Parameter, unknown][] =>
    parameters
      .filter((each) => each.place === place && values.get(each.keyword) != null)
      .map((each) => [each, valueFor(each, values.get(each.keyword))]);
  const pairs = (place: Parameter["place"]): Pair[] =>
    given(place).flatMap(([each, value]) => pairsIn(each, value, percentEncoded));

  const inPath = new Map(given("path").map(([each, value]) => [each.name, textIn(each, value, percentEncoded)]));
  const filled = operation.path.replace(PLACEHOLDER, (_all, name: string) => inPath.get(name) || emptyInPath(name));
  // Some documents tell two operations on one path apart by a query or a fragment.
  const [path = "", fixedQuery] = filled.replace(/#.*/s, "").split("?");
  if (hasDotSegment(path)) throw new Error('A path parameter may not have "." or ".." as a segment.');

  const headers = given("header").map(([each, value]): Pair => {
    return [each.name, headerValue(each.keyword, textIn(each, value, asItIs))];
  });
  // With others at a lower quality, a server can still send its errors as it likes.
  if (accepted && !accepted.includes("*")) headers.push(["accept", `${accepted}, */*;q=0.1`]);

  const isForm = body?.kind === "form" || body?.kind === "multipart";
  if (isForm && hasMoreValuesThan(input.body, MAX_FORM_VALUES)) {
    throw new Error(`A form may have ${MAX_FORM_VALUES} values.`);
  }
  const payload = body && values.has("body") ? await payloadOf(body, input.body) : undefined;
  const query = [...(fixedQuery?.split("&") ?? []), ...pairs("query").map((pair) => pair.join("="))];
  return { method, path, query, cookies: pairs("cookie"), headers, payload };
}

function valueFor({ keyword, isJson }: Parameter, value: unknown): unknown {
  const json = hasMoreValuesThan(value, MAX_PARAMETER_CHARS) ? undefined : JSON.stringify(value);
  if (!json || json.length > MAX_PARAMETER_CHARS) {
    throw new Error(`${keyword} is longer than the ${MAX_PARAMETER_CHARS} characters that a parameter may have.`);
  }
  return isJson ? json : value;
}

/** `DELETE /users/` is another operation than `DELETE /users/{id}`. */
function emptyInPath(name: string): never {
  throw new Error(`The path parameter ${name} is empty.`);
}
