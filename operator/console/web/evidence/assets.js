// A map of what this run has covered: a tile for each asset of a small scope, and folders to open in a large one.

import { h } from "../lib/dom.js";
import { count, dotted, percent, plural, words } from "../lib/format.js";
import { hrefWith, param } from "../lib/router.js";
import { meter } from "../widgets/controls.js";
import { icon } from "../widgets/icons.js";
import { emptyState, whenLoaded } from "../widgets/notices.js";
import { badge } from "../widgets/status.js";
import { offsetPager } from "../widgets/table.js";

const PAGE = 300;

const folderHref = (under) => hrefWith({ under, offset: null });
/** What is no file lies in a folder named after its kind, and may have slashes in its name. */
const folderOf = ({ kind, path }) =>
  path.startsWith(`${kind}/`) ? kind : path.split("/").slice(0, -1).join("/");
const nameOf = (entry) => entry.path.slice(folderOf(entry).length).replace(/^\//, "");
const findingsBadge = ({ findings, severity }) =>
  findings > 0 &&
  h(
    "span",
    { title: `${plural(findings, "finding")}, at worst ${severity}` },
    badge(count(findings), severity),
  );

function trail(under) {
  const parts = under ? under.split("/") : [];
  const link = (name, index) => h("a.crumb", { href: folderHref(parts.slice(0, index).join("/")) }, name);
  return h(
    "nav.trail",
    { "aria-label": "Folders" },
    ["All assets", ...parts].map((name, index) =>
      index < parts.length ? link(name, index) : h("strong", null, name),
    ),
  );
}

function folderTile(entry) {
  return h(
    "a.tile",
    { href: folderHref(entry.path), "data-row": true },
    h("span.line", null, icon("folder"), h("strong.name", null, entry.name), findingsBadge(entry)),
    entry.total > 0
      ? h(
          "span.gauge",
          null,
          meter(entry.covered / entry.total, "good"),
          `${count(entry.covered)}/${count(entry.total)}`,
        )
      : h("small", null, "Not measured"),
  );
}

function assetTile(run, entry) {
  const isCovered = entry.covered > 0;
  const props = { "data-row": true, title: entry.path, class: { covered: isCovered, uncovered: !isCovered } };
  const standing = dotted(
    words(entry.depth ?? (entry.total > 0 ? "not reached" : "not measured")),
    entry.verdict,
    ...(entry.by ?? []),
  );
  return h(
    entry.findings > 0 ? "a.tile" : "div.tile",
    entry.findings > 0
      ? { ...props, href: run.tabHref("findings", { q: entry.path }) }
      : { ...props, tabindex: -1 },
    h(
      "span.line",
      null,
      icon(isCovered ? "check" : "ring"),
      h("strong.name", null, nameOf(entry)),
      findingsBadge(entry),
    ),
    h("small", { title: standing }, standing),
  );
}

function tiles(run, items) {
  const group = ([folder, entries]) =>
    h(
      "section",
      null,
      h("h3", null, icon("folder"), folder || "."),
      h(
        "div.tiles",
        null,
        entries.map((entry) => (entry.folder ? folderTile(entry) : assetTile(run, entry))),
      ),
    );
  const isMeasured = (entry) => entry.total > 0;
  const groups = [
    ...Map.groupBy(
      items.toSorted((a, b) => isMeasured(b) - isMeasured(a)),
      folderOf,
    ),
  ];
  return h("div.scroller.coverage", { "data-rows": true, tabindex: 0 }, groups.map(group));
}

export function assetsTab(run) {
  const under = param("under");
  const level = run.query("assets", { under, offset: param("offset"), limit: PAGE });
  const isSmall = level.data?.total <= PAGE && level.data.items.some((entry) => entry.folder);
  const shown = isSmall ? run.query("assets", { under, flat: true, limit: PAGE }) : level;
  const view = ({ covered, total, count: listed, items }) => [
    h(
      "div.toolbar",
      null,
      trail(under),
      total > 0 &&
        h(
          "span.gauge.overall",
          null,
          meter(covered / total, "good"),
          `${count(covered)} of ${count(total)} covered (${percent(covered / total)})`,
        ),
      offsetPager(listed, PAGE),
    ),
    items.length > 0
      ? tiles(run, items)
      : emptyState("No assets", "This run has neither surveyed nor marked any here.", "file"),
  ];
  return whenLoaded(shown, view);
}
