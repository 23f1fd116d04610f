// A bar for every attempt on one time axis, with the chain that decided the run's length. Fan-outs open in place.

import { pagedQuery } from "../data/query.js";
import { cardHref, cardName, isChosen, sizeText } from "../graph/cards.js";
import { byFrame } from "../graph/layout.js";
import { h } from "../lib/dom.js";
import { duration } from "../lib/format.js";
import { greatest, sum } from "../lib/numbers.js";
import { paramSet, toggleInParam } from "../lib/router.js";
import { timeMarks } from "../timeline/marks.js";
import { cardAt } from "../timeline/moment.js";
import { timeBar } from "../timeline/time-bar.js";
import { iconButton } from "../widgets/controls.js";
import { panelHref } from "../widgets/panel.js";
import { statusIcon, toneOf } from "../widgets/status.js";
import { VirtualList } from "../widgets/virtual-list.js";

const [ROW_HEIGHT, INDENT, AXIS_WIDTH, MOST_STEPS_NAMED] = [30, 18, 800, 8];

const isFolded = (card) => (card.shape === "group" && !card.unlisted) || card.shape === "bundle";

/** The rows as stretches of `{length, row(index)}`, so that an open fan-out costs only its rows in view. */
function stretches(run, frames, frame, depth) {
  const open = paramSet("open");
  const inOrder = (frames.get(frame) ?? []).toSorted(
    (a, b) => (a.startedAt ?? Number.MAX_VALUE) - (b.startedAt ?? Number.MAX_VALUE),
  );
  return inOrder.flatMap((card) => {
    const own = { length: 1, row: () => ({ card, depth }) };
    if (!isFolded(card) || !open.has(card.id)) return [own, ...stretches(run, frames, card.id, depth + 1)];
    const members = pagedQuery((page) => run.url("nodes", { card: card.id, ...page }), run.scene.cursor);
    return [
      own,
      { length: card.counts.total, row: (index) => ({ card: members.item(index), depth: depth + 1 }) },
    ];
  });
}

function rowAt(all, index) {
  for (const { length, row } of all) {
    if (index < length) return row(index);
    index -= length;
  }
}

/** A folded card is as tall, at each moment, as its share of nodes at work. */
function foldedBars(card, clock) {
  const points = card.progress ?? [];
  const most = greatest(points, (point) => point.running, 1);
  const column = (point, index) =>
    clock.hasReached(point.at) &&
    h("i.load", {
      style: {
        ...clock.stretch(point.at, points[index + 1]?.at ?? card.finishedAt),
        height: ((point.running ?? 0) / most) * 14,
      },
    });
  return (
    clock.hasReached(card.startedAt) && [
      h("i.bar.span", { style: clock.stretch(card.startedAt, card.finishedAt) }),
      points.map(column),
    ]
  );
}

function attemptBars(card, clock) {
  const bar = (attempt) => {
    const status = clock.hasReached(attempt.finishedAt) ? attempt.status : "running";
    return h(`i.bar.tone-${toneOf(status)}`, {
      title: `Attempt ${attempt.number}: ${status}`,
      style: clock.stretch(attempt.startedAt, attempt.finishedAt),
    });
  };
  return (card.attempts ?? []).filter((attempt) => clock.hasReached(attempt.startedAt)).map(bar);
}

function row({ card, depth }, { clock }, path) {
  if (!card) return null;
  const moment = cardAt(card, clock);
  const isOpen = paramSet("open").has(card.id);
  const steps = path.filter((step) => step.node === card.id || step.card === card.id);
  const toggle = { "aria-expanded": isOpen, onclick: () => toggleInParam("open", card.id) };
  return h(
    `div.lane.tone-${toneOf(moment.status)}`,
    { class: { critical: steps.length > 0, chosen: isChosen(card) } },
    h(
      "div.line",
      { style: { "padding-left": depth * INDENT } },
      isFolded(card)
        ? iconButton(isOpen ? "down" : "right", `Members of ${card.id}`, toggle)
        : h("span.spacer"),
      statusIcon(moment.status),
      h("a.name", { href: cardHref(card), "data-row": true }, cardName(card)),
      card.shape !== "node" && h("span.faint", null, sizeText(card)),
      h("span.usage", null, moment.elapsed != null && duration(moment.elapsed)),
    ),
    h(
      "div.track",
      null,
      card.shape === "node" ? attemptBars(card, clock) : foldedBars(card, clock),
      steps.map((step) => h("i.step", { style: clock.stretch(step.startedAt, step.finishedAt) })),
    ),
  );
}

function pathSummary(path, clock) {
  const link = (step) =>
    h(
      "a",
      { href: panelHref({ node: step.node }) },
      step.node,
      h(
        "span.faint",
        null,
        ` ${duration(Math.min(step.finishedAt ?? Infinity, clock.shown) - step.startedAt)}`,
      ),
    );
  return h(
    "div.toolbar.path",
    null,
    h("span.legend", null, h("i"), "Critical path"),
    path.length > MOST_STEPS_NAMED && h("span.faint", null, "…"),
    path.length > 0 ? path.slice(-MOST_STEPS_NAMED).map(link) : h("span.faint", null, "Nothing has started."),
  );
}

export function timelineTab(run) {
  const { scene, clock } = run;
  const path = (scene.criticalPath ?? []).filter((step) => clock.hasReached(step.startedAt));
  const all = stretches(run, byFrame(scene.cards), undefined, 0);
  const total = sum(all, (stretch) => stretch.length);
  const mark = (offset) =>
    h("span", { style: { left: clock.along(clock.start + offset) } }, offset ? duration(offset) : "0");
  return [
    timeBar(run),
    pathSummary(path, clock),
    h(
      "div.lanes",
      null,
      h(
        "div.marks",
        null,
        timeMarks(clock.span, AXIS_WIDTH)
          .filter((offset) => offset < clock.span * 0.97)
          .map(mark),
        clock.at != null && h("i.playhead", { style: { left: clock.along(clock.at) } }),
      ),
      h(VirtualList, {
        label: "Nodes in time",
        total,
        rowHeight: ROW_HEIGHT,
        row: (index) => row(rowAt(all, index), run, path),
      }),
    ),
  ];
}
