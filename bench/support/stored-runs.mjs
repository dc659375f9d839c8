// Fills a run history by SQL, since a million real runs would take hours.
import { keyOfUser } from "../../dist/orchestrator/core/identity.js";

const DAY_MS = 86_400_000;
export const DAYS = 30;
const TABLES = "('run_history', 'run_tools')";

const DIALECTS = {
  sqlite: {
    newId: "lower(hex(randomblob(18)))",
    indexes: `select name, sql from sqlite_master where type = 'index' and tbl_name in ${TABLES} and sql is not null`,
  },
  postgres: {
    newId: "cast(gen_random_uuid() as text)",
    indexes: `select indexname as name, indexdef as sql from pg_indexes where tablename in ${TABLES} and indexname not like '%pkey'`,
  },
};

const numbers = (count) =>
  `with recursive numbers (n) as (select 0 union all select n + 1 from numbers where n < ${count - 1})`;

/**
 * The values are skewed, and some common ones never meet, which is the worst case for an index. The oldest 20 runs have
 * every rare value. Of the others:
 *
 *   tenant    `big` has every other run, and 19 more share the rest
 *   user      `service` has the runs of those 19, and 1,000 users share those of `big`
 *   tool      all call `lookup`, and those 19 call `refund` too
 *   outcome   one run in ten has raised, and all of those are `big`'s
 *   failed    in one run in ten a call has failed, and none of those is `big`'s
 */
export async function fillHistory(run, dialect, count) {
  const { newId, indexes } = DIALECTS[dialect];
  const began = Date.now() - DAYS * DAY_MS;
  const either = (rare, big, other) => `case when n < 20 then ${rare} when n % 2 = 0 then ${big} else ${other} end`;
  const failed = "case when n % 10 = 1 then 1 else 0 end";
  const calls = either(2, 1, 2);
  // The other users' keys need not be true ones, since no query names them.
  const userKey = either(
    `'${keyOfUser("rare")}'`,
    "'key-of-user-' || (1000 + n / 2 % 1000)",
    `'${keyOfUser("service")}'`,
  );

  // Building an index afterwards is many times faster than filling it row by row.
  const definitions = await run(indexes);
  for (const { name } of definitions) await run(`drop index ${name}`);
  await run(`${numbers(count)}
    insert into run_history (id, started_at, tenant, user_key, user_name, outcome, failed, failed_calls, first_failed_call,
      model, container_id, kind, return_code, duration_us, output_bytes, call_count, tool_bytes, size)
    select ${newId}, ${began} + cast(n as bigint) * ${Math.floor((DAYS * DAY_MS) / count)},
      ${either("'rare'", "'big'", "'tenant-' || (n % 19)")}, ${userKey},
      '"' || ${either("'rare'", "'user-' || (n / 2 % 1000)", "'service'")} || '"',
      ${either("'memory_limit'", "case when n % 10 = 0 then 'raised' else 'finished' end", "'finished'")},
      ${failed}, ${failed}, nullif(${failed}, 0), '"model-' || (n % 3) || '"', 'container_01AbCdEfGhJkMnPqRsTuVwXy', 'python',
      0, 25000, 100, ${calls}, 2000, 1000 + 650 * ${calls}
    from numbers`);
  const toolOf = `case when place = 1 then '"lookup"' when tenant = 'rare' then '"rare"' else '"refund"' end`;
  const eachCall =
    "from run_history join (select 1 as place union all select 2) places on place <= call_count order by id";
  await run(`insert into run_tools (id, tool, started_at, tenant, user_key, outcome, failed)
    select id, ${toolOf}, started_at, tenant, user_key, outcome, failed ${eachCall}`);
  await run(`insert into run_calls (run_id, id, tool, is_known, decision, status, started_us, ended_us, result_bytes)
    select id, place, ${toolOf}, 1, 'allow', case when place = first_failed_call then 'failed' else 'answered' end,
      started_at * 1000, started_at * 1000 + 5000, 1000 ${eachCall}`);
  for (const { sql } of definitions) await run(sql);
  await run("insert into history_sizes select tenant, sum(size) from run_history group by tenant");

  for (const [bucket, ms] of Object.entries({ hour: 3_600_000, day: DAY_MS })) {
    await run(`insert into token_usage (bucket, time, tenant, model, runs, input_tokens, output_tokens)
      select '${bucket}', started_at / ${ms} * ${ms}, tenant, model, count(*), 3000 * count(*), 200 * count(*)
      from run_history group by 2, 3, 4`);
  }
  // As autovacuum would have, over the month.
  if (dialect === "postgres") await run("vacuum analyze");
}
