// Lays a fleet out: a band for each round, with the lead on the left, its children to the right, and the board beyond.
// The whole run is laid out at once, so that nothing moves during a replay.

import { CARD, byFrame, flatten, sized } from "../graph/layout.js";
import { greatest } from "../lib/numbers.js";
import { roundAt } from "../timeline/moment.js";

export const LEAD = "lead";
export const SPINE_X = 44;
export const RAIL_WIDTH = 252;
const ROUND = { width: 252, height: 122 };
const NOTE = { width: 212, height: 50, gap: 8 };
const CHILD_WIDTH = 236;
const GAP = { x: 72, y: 20, band: 18, rail: 64 };
/** Where the line from a parent meets a card. */
const SOCKET_Y = 19;
const CHILDREN_SHOWN = 6;
const NOTES_SHOWN = { sparse: 4, dense: 2 };
/** With more children than this, finished rounds fold. */
const DENSE = 24;

const hasEnded = (card) => card.child.endedAt != null;

class MapLayout {
  /** Cards and frames. */
  boxes = [];
  /** Within frames. */
  edges = [];
  /** From each parent to each child. */
  branches = [];
  /** Cards that stand for several children. */
  folds = [];
  bands = [];
  notes = [];
  /** For each address, its card or the fold that holds it. */
  standIns = new Map();

  constructor(scene, notes, open, leastWidth) {
    const children = scene.cards.filter((card) => card.child);
    const branchOf = ({ child }) =>
      child.parent !== LEAD && scene.byId.has(child.parent) ? child.parent : `round-${child.round}`;
    Object.assign(this, {
      open,
      rounds: scene.rounds,
      frames: byFrame(scene.cards),
      offspring: Map.groupBy(children, branchOf),
    });
    this.isDense = children.length + scene.moreChildren > DENSE;

    const notesByRound = Map.groupBy(notes, (note) => roundAt(scene.rounds, note.at));
    for (const round of scene.rounds) this.#addBand(round, notesByRound.get(round) ?? []);
    this.height = this.#floor();

    const right =
      greatest([...this.boxes, ...this.folds], (box) => box.x + box.width, SPINE_X + ROUND.width) + GAP.rail;
    this.width = Math.max(leastWidth, right + (notes.length > 0 ? RAIL_WIDTH : 0));
    for (const note of this.notes) note.x = this.width - RAIL_WIDTH + 14;
  }

  /** The box that stands for `address` at `time`. The lead has one for each round. */
  boxOf(address, time) {
    return address === LEAD
      ? this.bands[this.rounds.indexOf(roundAt(this.rounds, time))]?.lead
      : this.standIns.get(address);
  }

  #floor() {
    const last = this.bands.at(-1);
    return last ? last.y + last.height : 0;
  }

  #addBand(round, notes) {
    const y = this.#floor();
    const lead = { id: `round-${round.number}`, round, x: SPINE_X, y: y + GAP.band, ...ROUND };
    const band = { lead, x: 0, y, width: Number.MAX_VALUE };
    this.bands.push(band);

    const all = this.#descendants(this.offspring.get(lead.id) ?? []);
    band.canFold = this.isDense && all.length > 1 && all.every(hasEnded) && round !== this.rounds.at(-1);
    const bottom =
      band.canFold && !this.open.has(lead.id)
        ? this.#addFold(lead, all, lead.y, "summary")
        : this.#addChildren(lead);
    band.height = Math.max(lead.y + lead.height, bottom, this.#addNotes(lead, notes)) + GAP.band - y;
  }

  #descendants(cards) {
    return cards.flatMap((card) => [card, ...this.#descendants(this.offspring.get(card.id) ?? [])]);
  }

  /** Returns how far down they reach. */
  #addChildren(parent) {
    const children = this.offspring.get(parent.id) ?? [];
    const shown =
      children.length > CHILDREN_SHOWN + 1 && !this.open.has(`all-${parent.id}`)
        ? children.slice(0, CHILDREN_SHOWN)
        : children;
    let y = parent.y;
    for (const card of shown) {
      const size = sized(card, this.frames);
      const box = {
        ...size,
        x: parent.x + parent.width + GAP.x,
        y,
        width: Math.max(size.width, CHILD_WIDTH),
      };
      const flat = flatten({ boxes: [box], edges: [] }, 0, 0);
      this.boxes.push(...flat.boxes);
      this.edges.push(...flat.edges);
      for (const placed of flat.boxes) this.standIns.set(placed.id, placed);
      this.#addBranch(parent, box, card.child.dispatchedAt);
      y = Math.max(y + box.height, this.#addChildren(box)) + GAP.y;
    }
    return shown === children
      ? y - GAP.y
      : this.#addFold(parent, this.#descendants(children.slice(CHILDREN_SHOWN)), y, "more");
  }

  #addFold(parent, cards, y, sort) {
    const opens = sort === "more" ? `all-${parent.id}` : parent.id;
    const fold = {
      id: `fold-${opens}`,
      sort,
      opens,
      cards,
      x: parent.x + parent.width + GAP.x,
      y,
      width: CHILD_WIDTH,
      height: CARD.height,
    };
    this.folds.push(fold);
    for (const card of cards) this.standIns.set(card.id, fold);
    this.#addBranch(parent, fold, cards[0].child.dispatchedAt);
    return y + fold.height;
  }

  #addBranch(parent, child, at) {
    const [from, trunk] = [parent.x + parent.width, child.x - GAP.x + 18];
    const [top, bottom] = [parent.y + SOCKET_Y, child.y + SOCKET_Y];
    const turns =
      top === bottom
        ? []
        : [
            [trunk, top],
            [trunk, bottom],
          ];
    this.branches.push({ id: child.id, at, points: [[from, top], ...turns, [child.x, bottom]] });
  }

  /** Notes keep the order in which they were written. Returns how far down they reach. */
  #addNotes(lead, notes) {
    const opens = `board-${lead.id}`;
    const most = this.isDense ? NOTES_SHOWN.dense : NOTES_SHOWN.sparse;
    const isCut = notes.length > most + 1 && !this.open.has(opens);
    const shown = isCut ? notes.filter((note, index) => index < most || note.kind === "directive") : notes;
    const hidden = notes.filter((note) => !shown.includes(note));
    let y = lead.y;
    const add = (box) => {
      this.notes.push({ y, width: NOTE.width, height: NOTE.height, ...box });
      y += this.notes.at(-1).height + NOTE.gap;
    };
    for (const note of shown) add({ id: note.id, note });
    if (hidden.length > 0) add({ id: opens, opens, hidden, height: 26 });
    return y - NOTE.gap;
  }
}

/** `open` names the folds that the reader has opened. */
export const layOutMap = (scene, notes, open, leastWidth) =>
  new MapLayout(scene, notes, new Set(open?.split(",")), leastWidth);
