// The run's journal in words, newest first.

import { h } from "../lib/dom.js";
import { dateTime, duration, timeOfDay, words } from "../lib/format.js";
import { param } from "../lib/router.js";
import { dropdown } from "../widgets/controls.js";
import { emptyState, whenLoaded } from "../widgets/notices.js";
import { panelHref } from "../widgets/panel.js";
import { badge } from "../widgets/status.js";
import { placePager, placeParams, table } from "../widgets/table.js";

const SORTS = [
  {
    label: "The run",
    tone: "accent",
    types: ["run_started", "run_ended", "run_retried", "stop_asked", "budget"],
  },
  { label: "Attempts", tone: "idle", types: ["attempt_started", "attempt_ended"] },
  { label: "Workers", tone: "idle", types: ["worker"] },
  { label: "Rounds", tone: "accent", types: ["round_began", "round_ended"], ofFleets: true },
  { label: "Children", tone: "busy", types: ["dispatched", "child_ended", "generated"], ofFleets: true },
  { label: "Messages and claims", tone: "direct", types: ["message", "claim"], ofFleets: true },
  { label: "Evidence", tone: "wait", types: ["finding", "verdict", "mark"] },
];

const columns = (head) => [
  { title: "Time", width: "64px", cell: ({ at }) => h("span.muted", { title: dateTime(at) }, timeOfDay(at)) },
  {
    title: "After",
    width: "60px",
    figure: true,
    cell: ({ at }) => h("span.faint", null, duration(at - head.startedAt)),
  },
  {
    title: "Event",
    width: "120px",
    cell: ({ type }) => badge(words(type), SORTS.find((sort) => sort.types.includes(type))?.tone),
  },
  { title: "Node", width: "minmax(80px, 160px)", cell: ({ node }) => node },
  {
    title: "What happened",
    width: "minmax(200px, 1fr)",
    cell: ({ text }) => h("span", { title: text }, text),
  },
];

export function eventsTab(run) {
  const events = run.query("events", { type: param("type"), limit: 200, ...placeParams() });
  const offered = SORTS.filter((sort) => !sort.ofFleets || run.target.kind === "agentiflows");
  const rows = ({ items }) =>
    items.length === 0
      ? emptyState("No such events")
      : table({
          label: "Events",
          columns: columns(run.head),
          total: items.length,
          item: (index) => items.at(-1 - index),
          hrefOf: ({ node }) => panelHref({ node }),
          rowHeight: 32,
        });
  return [
    h(
      "div.toolbar",
      null,
      dropdown("Sort of event", "type", [
        ["", "All events"],
        ...offered.map((sort) => [sort.types.join(), sort.label]),
      ]),
      events.data && placePager(events.data, "event"),
    ),
    whenLoaded(events, rows),
  ];
}
