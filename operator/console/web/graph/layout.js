// Lays a graph of cards out in columns, from left to right. A workflow's card is a frame around its own graph.

import { greatest, range, sum } from "../lib/numbers.js";

/**
 * @typedef {import("./canvas.js").Box & {card: object, inner?: Layout}} CardBox
 * @typedef {{from: string, to: string, points: number[][], loops?: boolean, calls?: boolean}} Edge
 * @typedef {{width: number, height: number, boxes: CardBox[], edges: Edge[]}} Layout
 */

export const CARD = { width: 216, height: 70 };
const GAP = { x: 44, y: 18 };
const FRAME = { padding: 14, heading: 42, leastWidth: 420 };
const LOOP_DEPTH = 22;

/** The cards by the id of their frame. Those in none are under `undefined`. */
export const byFrame = (cards) => Map.groupBy(cards, (card) => card.frame ?? undefined);

/** A card's size and, for a workflow, the layout of what it frames. */
export function sized(card, frames) {
  if (!frames.has(card.id)) return { id: card.id, card, ...CARD };
  const inner = layOut(frames.get(card.id), frames);
  const width = Math.max(FRAME.leastWidth, inner.width + 2 * FRAME.padding);
  return { id: card.id, card, inner, width, height: inner.height + FRAME.heading + FRAME.padding };
}

/** @returns {Layout} */
export function layOut(cards, frames) {
  const boxes = new Map(cards.map((card) => [card.id, sized(card, frames)]));
  const before = (box) => (box.card.after ?? []).flatMap((id) => boxes.get(id) ?? []);
  const columnOf = (box) => (box.column ??= greatest(before(box), (earlier) => columnOf(earlier) + 1));
  const columns = range(0, greatest([...boxes.values()], columnOf) + 1).map(() => []);
  for (const box of boxes.values()) columns[box.column].push(Object.assign(box, { sources: [] }));

  const routes = [...boxes.values()].flatMap((to) => before(to).map((from) => route(from, to, columns)));
  const { width, height } = position(columns);
  const edges = routes.map((stops) => ({
    from: stops[0].id,
    to: stops.at(-1).id,
    calls: stops[0].card.agent === "pipeline" && stops.at(-1).card.shape === "workflow",
    points: [...stops.slice(0, -1).flatMap(sides).slice(1), sides(stops.at(-1))[0]],
  }));
  const loops = [...boxes.values()].flatMap((from) =>
    (from.card.restarts ?? []).flatMap((id) => (boxes.has(id) ? loop(from, boxes.get(id), height) : [])),
  );
  return {
    width,
    height: height + (loops.length > 0 ? LOOP_DEPTH : 0),
    boxes: [...boxes.values()],
    edges: [...edges, ...loops],
  };
}

const middle = (stop) => stop.y + stop.height / 2;
const sides = (stop) => [
  [stop.x, middle(stop)],
  [stop.x + stop.width, middle(stop)],
  // An edge keeps level until it has passed the wider frames of its column.
  ...(stop.exit > stop.x + stop.width ? [[stop.exit, middle(stop)]] : []),
];

/** An edge passes each column between its ends in a lane, which all edges from its card share. */
function route(from, to, columns) {
  const stops = [from];
  for (const column of range(from.column + 1, to.column)) {
    const previous = stops.at(-1);
    if (!previous.lane) columns[column].push((previous.lane = { height: 0, sources: [previous] }));
    stops.push(previous.lane);
  }
  to.sources.push(stops.at(-1));
  return [...stops, to];
}

function loop(from, to, floor) {
  const foot = (box, shift) => [box.x + box.width / 2 + shift, box.y + box.height];
  const [start, end] = [foot(from, 16), foot(to, -16)];
  return {
    from: from.id,
    to: to.id,
    loops: true,
    points: [start, [start[0], floor + LOOP_DEPTH - 4], [end[0], floor + LOOP_DEPTH - 4], end],
  };
}

/** Puts each stop as near to the middle of its sources as its column has room for. */
function position(columns) {
  let x = 0;
  for (const column of columns) {
    for (const stop of column) stop.wanted = sum(stop.sources, middle) / (stop.sources.length || 1);
    column.sort((a, b) => a.wanted - b.wanted);
    const width = greatest(column, (stop) => stop.width);
    let floor = -Infinity;
    for (const stop of column) {
      Object.assign(stop, {
        x,
        y: Math.max(floor, stop.wanted - stop.height / 2),
        width: stop.width ?? width,
        exit: x + width,
      });
      floor = stop.y + stop.height + GAP.y;
    }
    const pushed = sum(column, (stop) => middle(stop) - stop.wanted) / column.length;
    for (const stop of column) stop.y = Math.round(stop.y - pushed);
    x += width + GAP.x;
  }
  const stops = columns.flat();
  const top = -greatest(stops, (stop) => -stop.y, -Infinity);
  for (const stop of stops) stop.y -= top;
  return { width: x - GAP.x, height: greatest(stops, (stop) => stop.y + stop.height) };
}

/** All boxes and edges of a layout and of its frames, in the coordinates of the canvas. Frames come before their cards. */
export function flatten({ boxes, edges }, left, top, flat = { boxes: [], edges: [] }) {
  for (const edge of edges)
    flat.edges.push({ ...edge, points: edge.points.map(([x, y]) => [x + left, y + top]) });
  for (const { id, card, inner, x, y, width, height } of boxes) {
    flat.boxes.push({ id, card, isFrame: Boolean(inner), x: x + left, y: y + top, width, height });
    if (inner) flatten(inner, x + left + FRAME.padding, y + top + FRAME.heading, flat);
  }
  return flat;
}
