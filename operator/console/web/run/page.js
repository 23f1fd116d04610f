// The page of a run of either kind: its header, its tabs, and the panel beside them.

import { objectUrl } from "../data/client.js";
import { query } from "../data/query.js";
import { watchRun } from "../data/watch.js";
import { assetsTab } from "../evidence/assets.js";
import { findingsTab } from "../evidence/findings.js";
import { FlowTab } from "../flow/tab.js";
import { messagesTab } from "../flow/messages.js";
import { transcriptTab } from "../flow/transcript.js";
import { h, memo } from "../lib/dom.js";
import { param, withQuery } from "../lib/router.js";
import { runPath } from "../lists/kinds.js";
import { nodesTab } from "../node/members.js";
import { GraphTab } from "../pipeline/graph-tab.js";
import { timelineTab } from "../pipeline/timeline-tab.js";
import { Clock } from "../timeline/clock.js";
import { tabs } from "../widgets/controls.js";
import { emptyState, errorState, loadingState } from "../widgets/notices.js";
import { eventsTab } from "./events.js";
import { runHeader, titleRow } from "./header.js";
import { historyTab, triggerFacts } from "./history.js";
import { sidePanel } from "./side-panel.js";
import { SpendTab } from "./spend.js";

/**
 * What every tab and panel is given.
 * @typedef {object} Run
 * @property {import("../data/client.js").Target} target
 * @property {object} [object] The stored object.
 * @property {object} scene All that the graph and the map draw, with its times.
 * @property {object} head The scene's summary.
 * @property {Clock} clock
 * @property {(part: string, params?: object) => string} url An address of the API, for this very run.
 * @property {(part: string, params?: object, slot?: string) => object} query The same, fetched as the run moves on.
 * @property {(tab: string, params?: object) => string} tabHref
 */

const component = (type) => (run) => h(type, { run });
const FINDINGS = { id: "findings", label: "Findings", view: findingsTab, total: (head) => head.findings };
const EVENTS = { id: "events", label: "Events", view: eventsTab };
const SPEND = { id: "spend", label: "Spend", view: component(SpendTab) };
const HISTORY = { id: "history", label: "History", view: historyTab };

const FLEET_TABS = [
  { id: "flow", label: "Flow", view: component(FlowTab) },
  FINDINGS,
  { id: "assets", label: "Assets", view: assetsTab },
  { id: "messages", label: "Messages", view: messagesTab, total: (head) => head.messages },
  { id: "transcript", label: "Transcript", view: transcriptTab },
  EVENTS,
  SPEND,
  HISTORY,
];

const PIPELINE_TABS = [
  { id: "graph", label: "Graph", view: component(GraphTab) },
  { id: "timeline", label: "Timeline", view: timelineTab },
  { id: "nodes", label: "Nodes", view: nodesTab, total: (head) => head.counts.total },
  { ...FINDINGS, applies: (head) => head.hasFindings },
  EVENTS,
  SPEND,
  HISTORY,
];

/** @returns {Run} */
function runOf(target, { object, scene }, clock) {
  const url = (part, params) => objectUrl(target, part, { run: scene.head.id, ...params });
  return {
    target,
    object,
    scene,
    head: scene.head,
    clock,
    url,
    query: (part, params, slot) => query(url(part, params), scene.cursor, slot && url(part, { slot })),
    tabHref: (tab, params) =>
      withQuery(runPath(target, tab), { run: param("run"), t: param("t"), ...params }),
  };
}

function withoutRun(target, { object }) {
  const why =
    object?.status?.message ?? (object?.trigger ? "Its trigger has not fired." : "It has not started.");
  return [titleRow({ target, object }), triggerFacts(object), emptyState("No run yet", why, "clock")];
}

function withRun(run, tabId) {
  const offered = (run.target.kind === "agentiflows" ? FLEET_TABS : PIPELINE_TABS).filter(
    (tab) => tab.applies?.(run.head) ?? true,
  );
  const current = offered.find((tab) => tab.id === tabId) ?? offered[0];
  const links = offered.map((tab, index) => ({
    ...tab,
    href: run.tabHref(tab.id),
    total: tab.total?.(run.head),
    shortcut: index + 1,
  }));
  return [
    runHeader(run),
    tabs("Views of this run", links, current.id),
    h(
      "div.split",
      { key: run.head.id },
      h("section.view", { key: current.id, "aria-label": current.label }, current.view(run)),
      sidePanel(run),
    ),
  ];
}

export function RunPage(life) {
  const clock = new Clock();
  life.signal.addEventListener("abort", () => clock.stop());
  let current, target;

  const watching = memo((pinned) => {
    current?.abort();
    current = new AbortController();
    return watchRun(target, pinned, AbortSignal.any([life.signal, current.signal]));
  });

  function content(watch, tab) {
    if (watch.error) return errorState(watch.error);
    if (!watch.scene) return watch.hasNoRun ? withoutRun(target, watch) : loadingState();
    clock.tick(watch.scene);
    return withRun(runOf(target, watch, clock), tab);
  }

  return (props) => {
    target = props.target;
    document.title = `${target.name} · agentflow`;
    return h("div.page", null, content(watching(param("run")), props.tab));
  };
}
