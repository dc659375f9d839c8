// The audit log of a command that is no gateway. It is the data folder's, to which several processes may append.
import { CallpenError } from "../core/errors.ts";
import type { Observer } from "../observe/events.ts";
import type { Config } from "./config-file.ts";
import { loggerOf } from "./settings.ts";

/** `work` gets an observer if the config has `audit`. Every record is stored before this resolves. */
export async function withAudit<T>(config: Config, work: (observer?: Observer) => Promise<T>): Promise<T> {
  const { audit } = config;
  if (!audit) return work();
  if (config.storage === "memory") {
    throw new CallpenError("invalid_option", "audit: there is no audit log with storage: memory.");
  }
  const [{ auditTo }, { withStoreOf }] = await Promise.all([
    import("../observe/audit.ts"),
    import("./operator/open-store.ts"),
  ]);
  return withStoreOf(
    config,
    {},
    (store) => work(auditTo(store.audit, audit, loggerOf(config))).finally(() => store.audit.flush()),
    true,
  );
}
