// What the history's writer and reader agree on.
import { sql } from "kysely";
import type { Tables } from "../tables.ts";

export type RunRow = Tables["run_history"];
export type CallRow = Tables["run_calls"];
export type TextRow = Tables["run_texts"];

export const RUNNING = "running";
/** The outcome of a run whose end no gateway lived to record. */
export const LOST = "lost";
/** The `call_id` of a run's own texts. No call has this id. */
export const OF_THE_RUN = 0;

export const HAS_FAILED = sql<boolean>`status in ('failed', 'refused', 'timed_out', 'unknown')`;
/** A call that has no end, and may have had its effect. If its run has ended, it counts as failed. */
export const IS_OPEN = sql<boolean>`(status is null and (asked_by is null or decision is not null))`;

/** `asked` is the whole input that a person was shown, and `input` only the start of any call's. */
export type TextName = "code" | "stdout" | "stderr" | "input" | "asked" | "result" | "error";
