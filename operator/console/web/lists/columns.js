// The columns that lists of objects and of runs choose from. Each reads a row's `status`.

import { h } from "../lib/dom.js";
import {
  UNKNOWN,
  ago,
  compact,
  count,
  dateTime,
  dollars,
  dotted,
  duration,
  percent,
  words,
} from "../lib/format.js";
import { meter } from "../widgets/controls.js";
import { badge, countsBar, isScripted, runStatus, statusPill, tokensText } from "../widgets/status.js";
import { twoLines } from "../widgets/table.js";
import { KINDS } from "./kinds.js";

const nothing = () => h("span.faint", null, UNKNOWN);
const column = (title, width, cell, figure) => ({
  title,
  width,
  figure,
  cell: (row) => cell(row.status ?? {}, row) || nothing(),
});
const when = (at) => at && h("span.muted", { title: dateTime(at) }, ago(at));
const gauge = (bar, text) => h("span.gauge", null, bar, h("span", null, text));

function name(_, object) {
  const title = [h("strong", null, object.name), object.trigger && badge(object.trigger, "accent")];
  return twoLines(title, object.description);
}

function outcome({ stopReason, reason, message }) {
  return (stopReason ?? reason ?? message) && twoLines(words(stopReason ?? reason), message);
}

function goals({ goals }) {
  if (!goals?.length) return null;
  const met = goals.filter((goal) => goal.met).length;
  return gauge(meter(met / goals.length, "good"), `${met}/${goals.length}`);
}

function spend({ spend, spendSummary }) {
  if (spend?.tokens > 0)
    return spend.usd == null ? tokensText(spend) : twoLines(dollars(spend.usd), tokensText(spend));
  return isScripted({ spend, spendSummary }) && h("span.muted", null, "scripted");
}

export const COLUMNS = {
  name: column("Name", "minmax(180px, 3fr)", name),
  kind: column("Kind", "84px", (_, object) =>
    h("span.muted", null, object.template ? "Workflow" : KINDS[object.kind]),
  ),
  namespace: column("Namespace", "110px", (_, object) => object.namespace),
  labels: column("Labels", "minmax(100px, 2fr)", (_, { labels = {} }) =>
    dotted(...Object.entries(labels).map((pair) => pair.join("="))),
  ),
  status: column("Status", "116px", (status) => statusPill(runStatus(status))),
  outcome: column("Stop reason", "minmax(120px, 2fr)", outcome),
  units: column(
    "Units",
    "130px",
    ({ units }) =>
      units?.total && gauge(countsBar(units), `${compact(units.completed ?? 0)}/${compact(units.total)}`),
  ),
  rounds: column("Rounds", "52px", ({ round }) => round != null && count(round), true),
  goals: column("Goals", "96px", goals),
  coverage: column("Coverage", "64px", ({ coverage }) => coverage != null && percent(coverage), true),
  spend: column("Spend", "84px", spend, true),
  duration: column(
    "Duration",
    "68px",
    ({ startedAt, finishedAt }) => startedAt && duration((finishedAt ?? Date.now()) - startedAt),
    true,
  ),
  started: column("Started", "68px", ({ startedAt }) => when(startedAt), true),
  created: column("Created", "68px", (_, object) => when(object.createdAt), true),
};
