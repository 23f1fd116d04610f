// Messages as arcs from their sender to each receiver. One that reached nobody ends in a mark with the reason.

import { arrowhead } from "../graph/edges.js";
import { h } from "../lib/dom.js";
import { words } from "../lib/format.js";

const OPERATOR = "operator";
const LANES = { first: 32, step: 7, count: 5 };

/** A directive also reaches those who join later, as their receipts show. */
export function receiversOf(message) {
  const receivers = new Set([...message.recipients, ...(message.seenBy ?? [])]);
  if (message.to === OPERATOR) receivers.add(OPERATOR);
  return [...receivers];
}

/** The boxes at all ends of a message. */
export function endsOf(message, map) {
  return [message.from, ...receiversOf(message)].flatMap((address) => map.boxOf(address, message.at) ?? []);
}

/** Hands out a place on a side of a box, each a little below the last. */
function sockets() {
  const used = new Map();
  return (box, onRight) => {
    const side = `${box.id} ${onRight}`;
    used.set(side, (used.get(side) ?? -1) + 1);
    return [
      box.x + (onRight ? box.width : 0),
      box.y + LANES.first + (used.get(side) % LANES.count) * LANES.step,
    ];
  };
}

/** The four points of a curve. Without `from` or `to`, that end is the operator's, beyond the left edge. */
function curveBetween(from, to, socket) {
  if (!from || !to) {
    const [x, y] = socket(from ?? to, false);
    const points = [
      [-8, y + 22],
      [x / 2, y + 22],
      [x / 2, y],
      [x, y],
    ];
    return from ? points.reverse() : points;
  }
  const inOneColumn = from.x < to.x + to.width && to.x < from.x + from.width;
  const [start, end] = [socket(from, inOneColumn || from.x < to.x), socket(to, inOneColumn || to.x < from.x)];
  const bulge = Math.max(start[0], end[0]) + Math.min(84, 30 + Math.abs(end[1] - start[1]) / 7);
  const reach = Math.sign(end[0] - start[0]) * Math.max(38, Math.abs(end[0] - start[0]) / 2);
  return [
    start,
    [inOneColumn ? bulge : start[0] + reach, start[1]],
    [inOneColumn ? bulge : end[0] - reach, end[1]],
    end,
  ];
}

function arc(points) {
  const d = `M${points[0]}C${points.slice(1).join(" ")}`;
  return [
    h("path.hit", { d }),
    h("path", { d }),
    h("circle", { cx: points[0][0], cy: points[0][1], r: 2.5 }),
    arrowhead(points, true),
  ];
}

/** It hangs below the sender's card. Further ones of the same card stand beside it as marks alone. */
function deadEnd(box, reason, index) {
  const [x, y] = [box.x + box.width - 14 - Math.min(index, 4) * 12, box.y + box.height];
  const d = `M${x} ${y}v7M${x - 3} ${y + 9}l6 6M${x + 3} ${y + 9}l-6 6`;
  return [h("path.hit", { d }), h("path.dead-end", { d }, h("title", null, words(reason)))];
}

function reasonLabel(box, reasons) {
  const x = box.x + box.width - 12 - Math.min(reasons.length, 5) * 12;
  return h(
    "text.reason",
    { key: `reason ${box.id}`, x, y: box.y + box.height + 15 },
    `Undelivered: ${[...new Set(reasons)].map((reason) => words(reason).toLowerCase()).join(", ")}`,
  );
}

/** `extraOf(message)` gives each its classes and handlers. */
export function arcs(messages, map, isThere, extraOf) {
  const socket = sockets();
  const deadEnds = new Map();

  function view(message) {
    const from = map.boxOf(message.from, message.at);
    const receivers = receiversOf(message);
    const boxes = new Set(receivers.flatMap((address) => map.boxOf(address, message.at) ?? []));
    const targets =
      from || message.from === OPERATOR ? [...boxes].filter((box) => box !== from && isThere(box)) : [];
    if (from && receivers.includes(OPERATOR)) targets.push(null);

    // The operator has no card, so theirs hang from the round in which they were sent.
    const holder = from ?? (message.from === OPERATOR && map.boxOf("lead", message.at));
    const reasons = holder
      ? new Set([message.undelivered?.reason, ...Object.values(message.missed ?? {})].filter(Boolean))
      : [];
    const marks = [...reasons].map((reason) => {
      deadEnds.set(holder, [...(deadEnds.get(holder) ?? []), reason]);
      return deadEnd(holder, reason, deadEnds.get(holder).length - 1);
    });
    const props = { ...extraOf(message), key: message.id, "data-message": message.id };
    return h(
      `g.arc.tone-${message.kind}`,
      props,
      targets.map((to) => arc(curveBetween(from, to, socket))),
      marks,
    );
  }

  return [messages.map(view), [...deadEnds].map(([box, reasons]) => reasonLabel(box, reasons))];
}
