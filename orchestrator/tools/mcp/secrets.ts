import { type Secrets, secretsIn } from "../../core/secrets.ts";
import type { McpServer } from "./server.ts";

export function secretsOf({ address, variables }: McpServer): Secrets {
  return "url" in address
    ? secretsIn({ ...variables, ...address.headers }, [address.url])
    : secretsIn({ ...variables, ...address.env }, address.args);
}
