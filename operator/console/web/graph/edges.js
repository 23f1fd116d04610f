// The lines between cards.

import { h } from "../lib/dom.js";

const CORNER = 10;

/** Leaves and reaches each point level. */
export function curve(points) {
  const segment = ([x, y], index) => {
    if (index === 0) return `M${x} ${y}`;
    const [fromX, fromY] = points[index - 1];
    return `C${(fromX + x) / 2} ${fromY} ${(fromX + x) / 2} ${y} ${x} ${y}`;
  };
  return points.map(segment).join("");
}

/** Goes straight between the points, and rounds the corners. */
export function elbows(points) {
  const towards = ([x, y], [toX, toY]) => {
    const length = Math.hypot(toX - x, toY - y) || 1;
    const share = Math.min(CORNER, length / 2) / length;
    return `${x + (toX - x) * share} ${y + (toY - y) * share}`;
  };
  const segment = (point, index) => {
    if (index === 0 || index === points.length - 1) return `${index ? "L" : "M"}${point.join(" ")}`;
    return `L${towards(point, points[index - 1])}Q${point.join(" ")} ${towards(point, points[index + 1])}`;
  };
  return points.map(segment).join("");
}

/** The tip of a line that ends at the last of its points. */
export function arrowhead(points, level) {
  const [[fromX, fromY], [x, y]] = points.slice(-2);
  const [dx, dy] = level || fromY === y ? [Math.sign(x - fromX), 0] : [0, Math.sign(y - fromY)];
  const wing = (side) => `${x - 6 * dx + 3.5 * dy * side} ${y - 6 * dy + 3.5 * dx * side}`;
  return h("path.tip", { d: `M${x} ${y}L${wing(1)}L${wing(-1)}z` });
}

export function boundsOf(points) {
  const [xs, ys] = [0, 1].map((axis) => points.map((point) => point[axis]));
  const [x, y] = [Math.min(...xs), Math.min(...ys)];
  return { x, y, width: Math.max(...xs) - x, height: Math.max(...ys) - y };
}

/** @param {import("./layout.js").Edge} edge */
export function edgeLine({ from, to, points, loops, calls }, classes) {
  const d = loops ? elbows(points) : curve(points);
  return h(
    "g.edge",
    { key: `${from} ${to} ${loops}`, class: { dashed: loops || calls, ...classes } },
    h("path", { d }),
    !calls && arrowhead(points, !loops),
  );
}

export const lineLayer = (...lines) => h("svg.lines", { "aria-hidden": true }, lines);
