// The lists of runs and of definitions, which the server keeps up to date.

import { followObjects } from "../data/stream.js";
import { h, memo, redraw } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { param, withQuery } from "../lib/router.js";
import { button, choose, dropdown, searchBox, segmented } from "../widgets/controls.js";
import { emptyState, whenLoaded } from "../widgets/notices.js";
import { offsetPager, table } from "../widgets/table.js";
import { COLUMNS } from "./columns.js";
import { KINDS, definitionPath, runPath } from "./kinds.js";

const PAGE = 200;
const PHASES = [
  ["", "All"],
  ...["Running", "Pending", "Completed", "Failed", "Cancelled"].map((phase) => [phase, phase]),
];
const TRIGGERS = [
  ["", "Any start"],
  ["true", "Triggered"],
];
const LISTS = {
  runs: { title: "Runs", columns: "name kind status outcome units goals spend duration started" },
  pipelines: { title: "Pipelines", columns: "name status outcome units spend duration started" },
  units: { title: "Units", columns: "name status outcome spend duration started" },
  agentiflows: {
    title: "Agentiflows",
    columns: "name status outcome rounds goals coverage spend duration started",
  },
  definitions: { title: "Definitions", columns: "name kind labels status created" },
};

function textFilter(label, name, placeholder) {
  const props = { "aria-label": label, title: label, placeholder, value: param(name) ?? "" };
  return h("input.narrow", { ...props, oninput: (event) => choose(name, event.target.value) });
}

function rows({ items, total }, { section, info }) {
  if (total === 0) {
    if (["q", "phase", "label", "triggered"].some(param))
      return emptyState("Nothing matches", "Try fewer filters.", "search");
    const hint = [
      "Write a definition here, or run ",
      h("code", null, `agentflow ${info.mode} apply -f FILE`),
      ".",
    ];
    return emptyState(`No ${LISTS[section].title.toLowerCase()} yet`, hint, "graph");
  }
  const names = LISTS[section].columns.split(" ");
  if (param("namespace") === "*") names.splice(1, 0, "namespace");
  return table({
    label: LISTS[section].title,
    columns: names.map((name) => COLUMNS[name]),
    total: items.length,
    item: (index) => items[index],
    hrefOf: (object) =>
      section === "definitions" || object.template ? definitionPath(object) : runPath(object),
    rowHeight: 52,
  });
}

export function ObjectList(life) {
  const list = {};
  let current;

  const watch = memo((filters) => {
    current?.abort();
    current = new AbortController();
    const receive = (data) => void Object.assign(list, { data, error: null });
    followObjects(JSON.parse(filters), AbortSignal.any([life.signal, current.signal]), receive).catch(
      (error) => {
        list.error = error;
        redraw();
      },
    );
  });

  return (props) => {
    const { section, info } = props;
    const chosen = Object.fromEntries(
      ["namespace", "phase", "label", "triggered", "offset"].map((name) => [name, param(name)]),
    );
    watch(
      JSON.stringify({ ...chosen, kind: section in KINDS ? section : null, search: param("q"), limit: PAGE }),
    );
    document.title = `${LISTS[section].title} · agentflow`;
    const namespace = chosen.namespace === "*" ? null : chosen.namespace;
    return h(
      "div.page",
      null,
      h(
        "header.page-head",
        null,
        h("h1", null, LISTS[section].title),
        list.data && h("span.tally", null, count(list.data.total)),
        h(
          "div.actions",
          null,
          button("New definition", {
            symbol: "plus",
            shortcut: "n",
            href: withQuery("/definitions/new", { namespace }),
          }),
        ),
      ),
      h(
        "div.toolbar",
        null,
        searchBox("Search by name"),
        segmented("Phase", "phase", PHASES),
        dropdown("Trigger", "triggered", TRIGGERS),
        textFilter("Label", "label", "label=value"),
        textFilter("Namespace, or * for all", "namespace", `namespace: ${info.namespace}`),
        list.data && offsetPager(list.data.total, PAGE),
      ),
      whenLoaded(list, (data) => rows(data, props)),
    );
  };
}
