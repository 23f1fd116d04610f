// An object's runs, newest first, and what its trigger will do next.

import { objectUrl } from "../data/client.js";
import { query } from "../data/query.js";
import { h } from "../lib/dom.js";
import { dateTime, dotted, words } from "../lib/format.js";
import { withQuery } from "../lib/router.js";
import { COLUMNS } from "../lists/columns.js";
import { runPath } from "../lists/kinds.js";
import { facts } from "../widgets/controls.js";
import { emptyState, whenLoaded } from "../widgets/notices.js";
import { table, twoLines } from "../widgets/table.js";

export function originText({ branch, commit, pullRequest }) {
  return dotted(
    pullRequest && `#${pullRequest.number} ${pullRequest.title ?? ""}`,
    branch,
    commit?.slice(0, 10),
  );
}

const RUN_COLUMNS = [
  {
    title: "Run",
    width: "minmax(160px, 2fr)",
    cell: ({ status }) => twoLines(h("strong", null, `Run ${status.number}`), status.id),
  },
  COLUMNS.status,
  {
    title: "Cause",
    width: "minmax(120px, 2fr)",
    cell: ({ status }) => twoLines(words(status.cause), originText(status)),
  },
  ...["outcome", "spend", "duration", "started"].map((name) => COLUMNS[name]),
];

export function triggerFacts(object) {
  const trigger = object?.status?.trigger;
  return (
    trigger &&
    h(
      "div.toolbar",
      null,
      facts([
        ["Trigger", object.trigger],
        ["Next", trigger.nextTick && dateTime(trigger.nextTick)],
        ["Last", trigger.lastTick && dateTime(trigger.lastTick)],
        ["Queued", trigger.queued],
        ["Webhook", trigger.webhook],
        ["Last skipped", trigger.lastSkip],
        ["Fault", trigger.fault],
      ]),
    )
  );
}

export function historyTab({ target, object, head }) {
  const runs = query(
    objectUrl(target, "runs"),
    JSON.stringify([object?.status, head.id, head.phase, head.spend]),
  );
  const rows = ({ items }) =>
    items.length === 0
      ? emptyState("No runs are kept")
      : table({
          label: "Runs",
          columns: RUN_COLUMNS,
          total: items.length,
          item: (index) => ({ status: items[index] }),
          hrefOf: ({ status }) => withQuery(runPath(target), { run: status.number }),
          isCurrent: ({ status }) => status.id === head.id,
          rowHeight: 52,
        });
  return [triggerFacts(object), whenLoaded(runs, rows)];
}
