// What a run has spent as time went by, stacked by agent or by model.

import { h } from "../lib/dom.js";
import { compact, count, dollars, duration, percent } from "../lib/format.js";
import { clamp, range, roundStep, sum } from "../lib/numbers.js";
import { param } from "../lib/router.js";
import { timeMarks } from "../timeline/marks.js";
import { meter, segmented } from "../widgets/controls.js";
import { emptyState, whenLoaded } from "../widgets/notices.js";
import { measured } from "../widgets/size.js";

const INSET = { left: 56, right: 16, top: 12, bottom: 26 };
const COLOURS = 8;
const FORMATS = { usd: dollars, tokens: compact };

const toneOfLine = (index) => `series-${index % COLOURS}`;

/** For each line, the running total of it and those before it, at the end of each bucket. */
function stack(lines, unit) {
  let below = [];
  return lines.map((line) => {
    let total = 0;
    const floor = below;
    below = [0, ...line[unit]].map((amount, index) => (total += amount ?? 0) + (floor[index] ?? 0));
    return { line, floor, top: below };
  });
}

function chart({ layers, stepMs, unit, size, pointed }) {
  const buckets = layers[0].top.length - 1;
  const step = roundStep((layers.at(-1).top.at(-1) || 1) / 4);
  const lines = Math.ceil((layers.at(-1).top.at(-1) || 1) / step);
  const [width, height] = [size.width - INSET.left - INSET.right, size.height - INSET.top - INSET.bottom];
  const x = (bucket) => INSET.left + (bucket / buckets) * width;
  const y = (amount) => INSET.top + height * (1 - amount / (step * lines));
  const edge = (amounts) => range(0, buckets + 1).map((bucket) => `${x(bucket)},${y(amounts[bucket] ?? 0)}`);
  const area = ({ floor, top }, index) =>
    h(
      `g.tone-${toneOfLine(index)}`,
      null,
      h("polygon", { points: [...edge(top), ...edge(floor).reverse()].join(" ") }),
      h("polyline", { points: edge(top).join(" ") }),
    );
  const level = (amount) => [
    h("line", { x1: x(0), x2: x(buckets), y1: y(amount), y2: y(amount) }),
    h("text.level", { x: INSET.left - 8, y: y(amount) + 4 }, FORMATS[unit](amount)),
  ];
  return h(
    "svg",
    { width: size.width, height: size.height, role: "img", "aria-label": "Spend over time" },
    range(0, lines + 1).map((index) => level(index * step)),
    timeMarks(buckets * stepMs, width).map((at) =>
      h("text", { x: x(at / stepMs), y: size.height - 6 }, at ? duration(at) : "0"),
    ),
    layers.map(area).reverse(),
    pointed != null && h("line.pointer", { x1: x(pointed), x2: x(pointed), y1: y(0), y2: INSET.top }),
  );
}

function reading({ layers, stepMs, unit, pointed }) {
  const row = ({ line, floor, top }, index) =>
    h(
      `div.tone-${toneOfLine(index)}`,
      null,
      h("i.swatch"),
      line.name,
      h("strong", null, FORMATS[unit](top[pointed] - (floor[pointed] ?? 0))),
    );
  return h("div.reading", null, h("small", null, `After ${duration(pointed * stepMs)}`), layers.map(row));
}

function breakdown(title, lines, unit, isCharted) {
  const total = sum(lines, (line) => line.spend[unit]);
  const row = (line, index) => {
    const tone = isCharted ? toneOfLine(index) : "idle";
    const share = (line.spend[unit] ?? NaN) / total;
    const cells = [
      count(line.calls),
      compact(line.spend.tokens),
      dollars(line.spend.usd),
      h("span.gauge", null, meter(share, tone), percent(share)),
    ];
    return h(
      "tr",
      null,
      h(`th.tone-${tone}`, { scope: "row" }, h("i.swatch"), line.name),
      cells.map((cell) => h("td", null, cell)),
    );
  };
  const heading = h(
    "tr",
    null,
    [title, "Calls", "Tokens", "Cost", "Share"].map((text) => h("th", { scope: "col" }, text)),
  );
  return h("table.breakdown", null, h("thead", null, heading), h("tbody", null, lines.map(row)));
}

export function SpendTab(life) {
  const size = measured(life);
  let pointer = null;

  function view(spend) {
    if (spend.byAgent.length === 0)
      return emptyState("Nothing was spent", "No model call has been charged to this run.");
    const units = [spend.total.usd > 0 && ["usd", "Dollars"], ["tokens", "Tokens"]].filter(Boolean);
    const unit = param("unit") === "tokens" ? "tokens" : units[0][0];
    const byModel = param("by") === "model";
    const layers = stack(byModel ? spend.byModel : spend.byAgent, unit);
    const along = (pointer - INSET.left) / (size.width - INSET.left - INSET.right);
    const pointed = pointer == null ? null : Math.round(clamp(along, 0, 1) * (layers[0].top.length - 1));
    const drawing = { layers, stepMs: spend.stepMs, unit, size, pointed };
    const onpointermove = (event) => (pointer = event.clientX - size.node.getBoundingClientRect().left);
    return [
      h(
        "div.toolbar",
        null,
        segmented("Stack by", "by", [
          ["agent", "By agent"],
          ["model", "By model"],
        ]),
        segmented("Unit", "unit", units),
      ),
      h(
        "div.spend",
        null,
        h(
          "div.chart",
          { mounted: size.track, onpointermove, onpointerleave: () => (pointer = null) },
          size.width > 0 && chart(drawing),
          pointed != null && reading(drawing),
        ),
        breakdown("Agent", spend.byAgent, unit, !byModel),
        breakdown("Model", spend.byModel, unit, byModel),
      ),
    ];
  }

  return ({ run }) => h("div.view", null, whenLoaded(run.query("spend"), view));
}
