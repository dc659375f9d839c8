// Times are milliseconds since 1970. Text from outside is stored JSON-encoded, because libsql cuts text at a NUL.
import type { Generated } from "kysely";

export interface Tables {
  settings: { name: string; value: string };
  replicas: { id: string; expires_at: number };
  containers: {
    id: string;
    tenant: string;
    /** See `ownerOf`. */
    owner: string;
    created_at: number;
    /** JSON: the checkpoint, from which another process can take the container over. */
    state: string;
    /** The blob that holds its files while it has no sandbox. */
    archive_id: string | null;
    sandbox_id: string | null;
    run_id: string | null;
    /** JSON: the client's tools that its run may call. */
    tools: string | null;
    /** JSON: its run's code, for whoever is asked to approve a call. */
    code: string | null;
    /** 1 from when an operator cancels its run until that run ends. */
    cancelled: Generated<number>;
    /** The replica that holds its lease and runs its timers, or empty. */
    holder: string;
    epoch: number;
    /** While it is 1 and the holder lives, no other process may take it. */
    busy: number;
    expires_at: number;
  };
  /** One row for each request that may be retried: a continuation, or a request with an `Idempotency-Key`. */
  turns: {
    tenant: string;
    key: string;
    /** Empty for an `Idempotency-Key`. */
    container_id: string;
    /** JSON: the pause that it continues. */
    pause: string;
    /** The digest of what the request added to the history. Null until a request has come. */
    digest: string | null;
    /** JSON: the response so far. */
    progress: string | null;
    /** The process that has locked it, or empty. */
    holder: string;
    expires_at: number;
  };
  files: {
    id: string;
    tenant: string;
    /** See `ownerOf`. */
    owner: string;
    /** JSON. */
    name: string;
    mime_type: string;
    size: number;
    downloadable: number;
    purpose: string | null;
    /** Null once the content is gone. The row stays for its name. */
    blob_id: string | null;
    created_at: number;
    content_expires_at: number;
    expires_at: number;
  };
  file_links: {
    /** The SHA-256 of the link's token. */
    hash: string;
    tenant: string;
    user_key: string | null;
    file_id: string;
    expires_at: number;
  };
  /** A tree of entries, which expire together. The row in `blobs` with the same id counts its room. */
  conversations: { id: string; size: number; room: number; expires_at: number };
  entries: {
    tenant: string;
    id: string;
    key: string | null;
    conversation_id: string;
    parent_id: string | null;
    claimed_by: string | null;
    created_at: number;
    /** JSON, in a form that its door defines. */
    content: string;
  };
  skills: {
    id: string;
    tenant: string;
    name: string;
    /** JSON. */
    label: string;
    /** The number of the first version that it ever had, and of the last. */
    first_number: number;
    last_number: number;
  };
  skill_versions: {
    id: string;
    skill_id: string;
    /** When it was made, in microseconds. */
    number: number;
    /** A zip, whose files lie in one folder that is named as the skill. */
    blob_id: string;
    /** JSON, as is the next. */
    description: string;
    directory: string;
  };
  blobs: {
    id: string;
    tenant: string;
    size: number;
    /** Set once a workspace's archive is complete. The oldest is evicted first when storage is full. */
    idle_since: number | null;
    /** When a sweep deletes it, unless a file, a skill, a container or a conversation refers to it. */
    check_at: number;
  };
  /** The total size of each tenant's blobs. The row `*` holds the total of all tenants. */
  storage: { tenant: string; bytes: number };
  rates: { tenant: string; rate: string; used: number; ends_at: number };
  api_keys: {
    id: string;
    /** SHA-256, in hex. */
    hash: string;
    tenant: string | null;
    admin: number;
    /** JSON. */
    label: string;
    created_at: number;
    revoked_at: number | null;
    expires_at: number | null;
  };
  /** The admins who are signed in to the inspector. */
  sessions: {
    /** The SHA-256 of the session's secret. */
    hash: string;
    tenant: string | null;
    /** JSON. */
    name: string;
    expires_at: number;
  };
  approvals: {
    id: string;
    tenant: string;
    /** JSON. */
    user_name: string | null;
    run_id: string;
    tool: string;
    /** JSON, and `null` once it is decided. */
    input: string;
    /** Null while it waits. */
    approved: number | null;
    scope: "call" | "run" | null;
    decided_by: string | null;
    /** JSON. */
    decided_label: string | null;
    /** 1 once the webhook has been delivered. */
    notified: number;
    /** Identifies the latest wait for this approval. Only that wait may delete the row. Null once its decision is used. */
    asker: string | null;
    created_at: number;
    expires_at: number;
  };
  audit: { seq: number; hash: string; line: string };
  /** The results of finished runs, kept for a retry or a late continuation. */
  runs: { id: string; container_id: string; result: string; expires_at: number };
  /** A row for each run, without content. Names that end in `_us` are in microseconds. */
  run_history: Findable & {
    /** JSON, as is the next. */
    user_name: string | null;
    model: string | null;
    container_id: string;
    kind: string;
    return_code: number | null;
    /** The name of the built-in exception that ended it. */
    exception: string | null;
    duration_us: number | null;
    output_bytes: number;
    call_count: number;
    failed_calls: number;
    first_failed_call: number | null;
    tool_bytes: number;
    /** What all its rows count against `quotas.historyMb`. */
    size: number;
  };
  /** A row for each tool that a run called. `tool` is JSON. */
  run_tools: Findable & { tool: string };
  /** A column is null until that much of the call is known. */
  run_calls: {
    run_id: string;
    id: number;
    /** JSON, as are `asked_by`, `decided_by` and `decided_label`. */
    tool: string;
    is_known: number | null;
    started_us: number | null;
    /** The rule or hook that held it for approval. */
    asked_by: string | null;
    asked_bytes: number | null;
    decided_us: number | null;
    /** Never `ask`. */
    decision: string | null;
    decided_by: string | null;
    decided_label: string | null;
    scope: string | null;
    ended_us: number | null;
    status: string | null;
    limit_name: string | null;
    result_bytes: number | null;
  };
  /** All of the history's content. It stays empty without `history.content`. `text` is JSON. */
  run_texts: { run_id: string; call_id: number; name: string; part: number; text: string };
  /** The sum of `run_history.size`. */
  history_sizes: { tenant: string; bytes: number };
  token_usage: {
    /** `hour` or `day`. */
    bucket: string;
    time: number;
    tenant: string;
    /** JSON. */
    model: string;
    runs: number;
    input_tokens: number;
    output_tokens: number;
  };
}

/** What a run can be found by. */
interface Findable {
  id: string;
  started_at: number;
  tenant: string;
  user_key: string | null;
  outcome: string;
  /** 1 if any of its calls has failed. */
  failed: number;
}
