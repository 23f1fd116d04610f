// Draws the Flow map at the clock's moment. What is pointed at or chosen lights up, with everything at its other ends.

import { Canvas } from "../graph/canvas.js";
import { cardView, isChosen } from "../graph/cards.js";
import { boundsOf, edgeLine, elbows, lineLayer } from "../graph/edges.js";
import { h } from "../lib/dom.js";
import { go, hrefWith } from "../lib/router.js";
import { arcs, endsOf, receiversOf } from "./arcs.js";
import { noteCard, noteLines, railBackdrop } from "./board.js";
import { LEAD, SPINE_X } from "./layout.js";
import { messageEntry } from "./messages.js";
import { foldCard, roundCard } from "./rounds.js";

/** When a box came to be. A workflow's nodes came with their frame. */
function birthOf(box, scene) {
  if (box.round) return box.round.startedAt;
  let card = box.cards?.[0] ?? box.card;
  while (card && !card.child) card = scene.byId.get(card.frame);
  return card?.child.dispatchedAt;
}

function concerns(focus, message, map) {
  if (focus.message) return focus.message.id === message.id;
  const isAnEnd = [message.from, ...receiversOf(message)].includes(focus.address);
  return isAnEnd && (!focus.box || endsOf(message, map).some((box) => box.id === focus.box));
}

function caption(lit, focus) {
  const shown = focus.message ?? lit.at(-1);
  return shown && h("div.caption", { role: "status" }, messageEntry(shown));
}

/**
 * `focus` is `{message}`, `{address, box}` or empty. `pointing(focus)` gives the handlers that make an element set it.
 * @param {import("../run/page.js").Run} run
 */
export function flowMap(run, { map, messages, omittedNotes, focus, pointing, legend }) {
  const { scene, clock } = run;
  const isThere = (box) => clock.hasReached(birthOf(box, scene));
  const sent = messages.filter((message) => clock.hasReached(message.at));
  const lit = sent.filter((message) => concerns(focus, message, map));
  const litBoxes = new Set(
    [...lit, focus.message ?? []].flat().flatMap((message) => endsOf(message, map).map((box) => box.id)),
  );
  const isLit = (message) => concerns(focus, message, map);

  const boxExtra = (box, address) => ({
    ...(address && pointing({ address, box: box.id })),
    class: { lit: litBoxes.has(box.id) },
  });
  const messageExtra = (message) => ({ ...pointing({ message }), class: { lit: isLit(message) } });
  const arcExtra = (message) => ({
    ...messageExtra(message),
    onclick: () => go(hrefWith({ message: message.place })),
  });

  const bands = map.bands.filter((band) => isThere(band.lead));
  const [boxes, folds] = [map.boxes.filter(isThere), map.folds.filter(isThere)];
  const notes = map.notes.filter((box) => clock.hasReached((box.note ?? box.hidden[0]).at));

  function content(inView) {
    const cards = (areFrames) =>
      boxes
        .filter((box) => box.isFrame === areFrames && inView(box))
        .map((box) => cardView(box, clock, boxExtra(box, box.id)));
    const branches = map.branches.filter(
      (branch) => clock.hasReached(branch.at) && inView(boundsOf(branch.points)),
    );
    const edges = map.edges.filter((edge) => isThere(map.boxOf(edge.from)) && inView(boundsOf(edge.points)));
    const tied = notes.filter((box) => box.note && (inView(box) || box.note.kind === "directive"));
    return [
      bands
        .filter(inView)
        .map((band) =>
          h("div.round-band", { key: `band ${band.lead.id}`, style: { top: band.y, height: band.height } }),
        ),
      map.notes.length > 0 && railBackdrop(map, omittedNotes),
      lineLayer(
        bands.length > 1 &&
          h("path.spine", { d: `M${SPINE_X + 18} ${bands[0].lead.y + 18}V${bands.at(-1).lead.y}` }),
        branches.map((branch) => h("g.edge", { key: branch.id }, h("path", { d: elbows(branch.points) }))),
      ),
      lineLayer(tied.map((box) => noteLines(box, notes.indexOf(box), map, clock, { lit: isLit(box.note) }))),
      h("div", { class: { focused: lit.length > 0 } }, lineLayer(arcs(sent, map, isThere, arcExtra))),
      cards(true),
      lineLayer(edges.map((edge) => edgeLine(edge))),
      bands.filter(inView).map((band) => roundCard(band, run, boxExtra(band.lead, LEAD))),
      cards(false),
      folds.filter(inView).map((fold) => foldCard(fold, clock, boxExtra(fold))),
      notes.filter(inView).map((box) => noteCard(box, clock, box.note && messageExtra(box.note))),
    ];
  }

  const chosen =
    boxes.find((box) => isChosen(box.card)) ??
    (focus.isChosen && focus.message && endsOf(focus.message, map)[0]);
  const followed = (clock.isLive || clock.at != null) && bands.at(-1)?.lead;
  return h(Canvas, {
    label: "Flow map",
    width: map.width,
    height: map.height,
    boxes: [...bands.map((band) => band.lead), ...boxes, ...folds, ...notes],
    content,
    reveal: chosen || followed || undefined,
    legend: [legend, caption(lit, focus)],
  });
}
