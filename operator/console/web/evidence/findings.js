// A run's findings, the most severe first, and how far the report can be relied on.

import { pagedQuery } from "../data/query.js";
import { h } from "../lib/dom.js";
import { count, dotted, plural, words } from "../lib/format.js";
import { param } from "../lib/router.js";
import { dropdown, searchBox, segmented } from "../widgets/controls.js";
import { banner, emptyState, whenLoaded } from "../widgets/notices.js";
import { panelHref } from "../widgets/panel.js";
import { badge } from "../widgets/status.js";
import { table, twoLines } from "../widgets/table.js";
import { SEVERITIES, severityBadge, verdictPill } from "./labels.js";

const STATUSES = [
  ["", "Any status"],
  ...["new", "open", "gone", "dismissed", "disputed"].map((status) => [status, words(status)]),
];

const COLUMNS = [
  { title: "Severity", width: "68px", cell: (finding) => severityBadge(finding.severity) },
  {
    title: "Finding",
    width: "minmax(200px, 1fr)",
    cell: (finding) =>
      twoLines(
        h("strong", null, finding.summary),
        dotted(
          finding.location,
          ...finding.classifications,
          finding.artifacts > 0 && plural(finding.artifacts, "artifact"),
        ),
      ),
  },
  { title: "Verdict", width: "110px", cell: (finding) => verdictPill(finding.verdict) },
  { title: "Status", width: "72px", cell: (finding) => badge(words(finding.status)) },
  { title: "Filed by", width: "110px", cell: (finding) => twoLines(finding.by, finding.id) },
];

function caveats({ complete, ended, message, covered, total, unjudged, setbacks = [] }, head) {
  if (complete || !ended) return null;
  const gaps = dotted(
    message !== head.message && message,
    total > covered && `${count(total - covered)} of ${plural(total, "asset")} not reviewed`,
    unjudged > 0 && `${plural(unjudged, "finding")} without a verdict`,
    ...setbacks.map((setback) => `${setback.name} ${setback.outcome}`),
  );
  return banner("wait", h("strong", null, "This review is incomplete."), h("span", { title: gaps }, gaps));
}

export function findingsTab(run) {
  const filters = { severity: param("severity"), status: param("status"), search: param("q") };
  const findings = pagedQuery((page) => run.url("findings", { ...filters, ...page }), run.scene.cursor);
  const bySeverity = findings.first.data?.bySeverity ?? {};
  const severities = SEVERITIES.map((severity) => [
    severity,
    [words(severity), bySeverity[severity] > 0 && h("span.tally", null, count(bySeverity[severity]))],
  ]);
  const none = (report) =>
    Object.values(filters).some(Boolean)
      ? emptyState("No finding matches")
      : emptyState(report.ended ? "Nothing was filed" : "Nothing has been filed yet", null, "search");
  const rows = (report) => [
    caveats(report, run.head),
    report.count === 0
      ? none(report)
      : table({
          label: "Findings",
          columns: param("finding") ? COLUMNS.slice(0, 3) : COLUMNS,
          total: report.count,
          item: findings.item,
          hrefOf: (finding) => panelHref({ finding: finding.fingerprint }),
          isCurrent: (finding) => finding.fingerprint === param("finding"),
          rowHeight: 52,
        }),
  ];
  return [
    h(
      "div.toolbar",
      null,
      searchBox("Search findings"),
      segmented("Severity", "severity", [["", "All"], ...severities]),
      dropdown("Status", "status", STATUSES),
    ),
    whenLoaded(findings.first, rows),
  ];
}
