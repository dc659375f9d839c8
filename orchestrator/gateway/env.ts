import type { Identity } from "../core/identity.ts";
import type { ApiKey } from "../store/keys.ts";

/** What a route knows about its request. Every route of a door has a tenant. */
export type Env = {
  Variables: {
    requestId: string;
    tenant: string;
    key: ApiKey | undefined;
    user: Pick<Identity, "user" | "userSource"> | undefined;
  };
};
