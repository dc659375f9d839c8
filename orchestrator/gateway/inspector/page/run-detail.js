import { now } from "./api.js";
import { byId, setText } from "./dom.js";
import { bytes, duration, timeOf } from "./format.js";
import { setBadge } from "./run-list.js";
import { showTimeline } from "./timeline.js";

const KINDS = { python: "Python", bash: "Bash", editor: "Editor" };

export function showNoRun(reason) {
  byId("run").hidden = true;
  byId("no-run").hidden = false;
  setText(byId("no-run"), reason);
}

export function showRun(run) {
  const running = run.outcome === "running";
  const elapsedMs = run.durationMs ?? Math.max(0, now() - Date.parse(run.startedAt));
  const waiting = running && run.calls.some(({ status }) => status === "awaiting_approval");
  const facts = [
    KINDS[run.kind],
    run.tenant,
    run.user,
    timeOf(run.startedAt),
    !running && duration(elapsedMs),
    run.containerId,
  ];
  const texts = {
    "run-id": run.id,
    "run-facts": facts.filter(Boolean).join(" · "),
    "tool-bytes": bytes(run.toolBytes),
    "output-bytes": running ? "Not yet" : bytes(run.outputBytes),
    "call-count":
      run.calls.length < run.callCount ? `first ${run.calls.length} of ${run.callCount}` : `${run.callCount}`,
    "no-output": running ? "The output appears when the run ends." : "Nothing on standard output.",
    code: run.code,
    stdout: run.stdout,
    stderr: run.stderr,
  };
  const visible = {
    run: true,
    "no-run": false,
    legend: run.calls.length > 0,
    "no-output": !run.stdout,
    stdout: run.stdout,
    "stderr-title": run.stderr,
    stderr: run.stderr,
  };
  for (const [id, text] of Object.entries(texts)) setText(byId(id), text);
  for (const [id, isVisible] of Object.entries(visible)) byId(id).hidden = !isVisible;
  setBadge(byId("run-outcome"), waiting ? "awaiting_approval" : run.outcome);
  const most = Math.max(run.toolBytes, run.outputBytes);
  sizeBar(byId("tool-bar"), run.toolBytes, most);
  sizeBar(byId("output-bar"), run.outputBytes, most);
  showTimeline(run, elapsedMs);
}

function sizeBar(bar, count, most) {
  bar.hidden = count === 0;
  bar.style.width = `${(100 * count) / (most || 1)}%`;
}
