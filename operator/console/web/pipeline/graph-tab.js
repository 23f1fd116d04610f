// A Pipeline's graph at the clock's moment, with its critical path marked.

import { Canvas } from "../graph/canvas.js";
import { cardView, isChosen } from "../graph/cards.js";
import { boundsOf, edgeLine, lineLayer } from "../graph/edges.js";
import { byFrame, flatten, layOut } from "../graph/layout.js";
import { h, memo } from "../lib/dom.js";
import { timeBar } from "../timeline/time-bar.js";
import { emptyState } from "../widgets/notices.js";

const MARGIN = 28;

function drawingOf(cards) {
  const frames = byFrame(cards);
  const layout = layOut(frames.get(undefined), frames);
  return {
    ...flatten(layout, MARGIN, MARGIN),
    width: layout.width + 2 * MARGIN,
    height: layout.height + 2 * MARGIN,
  };
}

function graph({ scene, clock }, { boxes, edges, width, height }) {
  const path = (scene.criticalPath ?? [])
    .filter((step) => clock.hasReached(step.startedAt))
    .map((step) => step.card);
  const isCritical = (edge) => path.some((card, index) => card === edge.from && path[index + 1] === edge.to);
  const content = (inView) => {
    const cards = (areFrames) =>
      boxes.filter((box) => box.isFrame === areFrames && inView(box)).map((box) => cardView(box, clock));
    const lines = edges
      .filter((edge) => inView(boundsOf(edge.points)))
      .sort((a, b) => isCritical(a) - isCritical(b));
    return [
      cards(true),
      lineLayer(lines.map((edge) => edgeLine(edge, { critical: isCritical(edge) }))),
      cards(false),
    ];
  };
  const legend = edges.some(isCritical) && h("div.legend", null, h("i"), "Critical path");
  return h(Canvas, {
    label: "Graph",
    width,
    height,
    boxes,
    content,
    legend,
    centred: true,
    reveal: boxes.find((box) => isChosen(box.card)),
  });
}

export function GraphTab() {
  const drawing = memo(drawingOf);
  return ({ run }) => {
    const { cards } = run.scene;
    return h(
      "div.view",
      null,
      timeBar(run),
      cards.length > 0 ? graph(run, drawing(cards)) : emptyState("No nodes", "This run's graph is empty."),
    );
  };
}
