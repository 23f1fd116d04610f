// The nodes of a whole run, or of one folded card, as a list of any length.

import { pagedQuery } from "../data/query.js";
import { h } from "../lib/dom.js";
import { count, dotted, duration, plural, words } from "../lib/format.js";
import { param } from "../lib/router.js";
import { cardAt, presentStatus } from "../timeline/moment.js";
import { dropdown, searchBox } from "../widgets/controls.js";
import { emptyState, whenLoaded } from "../widgets/notices.js";
import { panel, panelHref } from "../widgets/panel.js";
import { countsBar, countsText, spendText, statusIcon } from "../widgets/status.js";
import { table } from "../widgets/table.js";

/** As a card's id, it stands for all nodes of the run. */
export const ALL_NODES = "*";
const STATUSES = ["running", "completed", "failed", "pending", "skipped", "cancelled"];

const COLUMNS = {
  name: {
    title: "Node",
    width: "minmax(110px, 1fr)",
    cell: ({ card, moment }) => h("span.line", null, statusIcon(moment.status), h("strong", null, card.id)),
  },
  agent: {
    title: "Agent",
    width: "minmax(80px, 1fr)",
    cell: ({ card }) => h("span.muted", null, dotted(card.agent, card.model)),
  },
  result: {
    title: "Result",
    width: "minmax(100px, 2fr)",
    cell: ({ moment }) => h("span.muted", { title: moment.result }, moment.result),
  },
  attempts: {
    title: "Attempts",
    width: "60px",
    figure: true,
    cell: ({ moment }) => count(moment.attempt ?? 0),
  },
  spend: { title: "Spend", width: "110px", figure: true, cell: ({ moment }) => spendText(moment.spend) },
  time: { title: "Time", width: "56px", figure: true, cell: ({ moment }) => duration(moment.elapsed) },
};

/** `prefix` keeps the panel's filters apart from the tab's. */
function nodeList(run, { id, columns, prefix }) {
  const filters = {
    card: id === ALL_NODES ? null : id,
    status: param(`${prefix}status`),
    search: param(`${prefix}q`),
  };
  const nodes = pagedQuery((page) => run.url("nodes", { ...filters, ...page }), run.scene.cursor);
  const item = (index) => {
    const card = nodes.item(index);
    return card && { card, moment: cardAt(card, run.clock.present) };
  };
  const rows = ({ total }) =>
    total === 0
      ? emptyState("No node matches")
      : table({
          label: "Nodes",
          columns,
          total,
          item,
          hrefOf: ({ card }) => panelHref({ node: card.id, card: id }),
          isCurrent: ({ card }) => card.id === param("node"),
          rowHeight: 34,
        });
  const statuses = [["", "Any status"], ...STATUSES.map((status) => [status, words(status)])];
  return [
    h(
      "div.toolbar",
      null,
      searchBox("Search nodes", `${prefix}q`),
      dropdown("Status", `${prefix}status`, statuses),
    ),
    whenLoaded(nodes.first, rows),
  ];
}

export const nodesTab = (run) => nodeList(run, { columns: Object.values(COLUMNS), prefix: "" });

export function membersPanel(run, id) {
  const card = run.scene.byId.get(id);
  const counts = (card ?? run.head).counts;
  const heading = {
    title: id === ALL_NODES ? "All nodes" : (card?.label ?? id),
    lead: card && statusIcon(presentStatus(card)),
    detail: dotted(plural(counts.total, "node"), card?.agent, card?.model, spendText(card?.spend)),
  };
  return panel(
    heading,
    h("div.progress", null, countsBar(counts), h("small", null, countsText(counts))),
    nodeList(run, { id, columns: [COLUMNS.name, COLUMNS.result, COLUMNS.time], prefix: "member-" }),
  );
}
