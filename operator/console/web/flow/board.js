// The board, as a rail on the map's right edge: claims, posts and directives, each tied to the card that wrote it.

import { place } from "../graph/canvas.js";
import { curve } from "../graph/edges.js";
import { h } from "../lib/dom.js";
import { count, dotted, timeOfDay, words } from "../lib/format.js";
import { hrefWith, toggleInParam } from "../lib/router.js";
import { panelHref } from "../widgets/panel.js";
import { LEAD, RAIL_WIDTH } from "./layout.js";

const TAIL_LANES = 4;

/** Posts, directives and claims in the order of their time. A claim takes the form of a message to nobody. */
export function boardNotes(messages = [], claims = []) {
  const note = (claim) => ({
    ...claim,
    id: `claim ${claim.claimedAt} ${claim.work}`,
    kind: "claim",
    at: claim.claimedAt,
    from: claim.holder,
    body: claim.work,
    recipients: [],
  });
  return [...messages, ...claims.map(note)].sort((a, b) => a.at - b.at);
}

/** Its title, and whether it is over. */
function standing(note, clock) {
  if (note.kind === "post") return [words(note.postKind), false];
  if (note.kind === "directive")
    return clock.hasReached(note.retractedAt) ? ["Retracted", true] : ["Directive", false];
  if (clock.hasReached(note.releasedAt)) return ["Released", true];
  return note.until < clock.shown ? ["Expired", true] : ["Claim held", false];
}

export function noteCard(box, clock, extra) {
  const { note, hidden } = box;
  if (hidden) {
    const more = hidden.filter((each) => clock.hasReached(each.at)).length;
    const props = {
      type: "button",
      key: box.id,
      style: place(box),
      "data-box": box.id,
      onclick: () => toggleInParam("open", box.opens),
    };
    return more > 0 ? h("button.note.more", props, `+${count(more)} more`) : [];
  }
  const [title, isOver] = standing(note, clock);
  const end = note.releasedAt ?? note.retractedAt;
  const href = note.kind === "claim" ? panelHref({ node: note.from }) : hrefWith({ message: note.place });
  return h(
    `a.note.tone-${note.kind}`,
    {
      ...extra,
      key: box.id,
      href,
      style: place(box),
      "data-box": box.id,
      class: { ...extra.class, over: isOver },
    },
    h(
      "span.line",
      null,
      h("strong", null, title),
      h("span.who", null, dotted(note.from, note.to && `to ${note.to}`)),
    ),
    h("span.body", null, note.body),
    h("small", null, timeOfDay(note.at), clock.hasReached(end) && ` – ${timeOfDay(end)}`),
  );
}

/** The line to its author and, for a directive, the tail that runs down for as long as it stands. */
export function noteLines(box, index, map, clock, classes) {
  const { note } = box;
  const author = map.boxOf(note.from, note.at);
  const tie =
    author &&
    curve([
      [author.x + author.width, author.y + 12],
      [box.x - 60, author.y + 12],
      [box.x, box.y + box.height / 2],
    ]);
  return h(
    `g.tie.tone-${note.kind}`,
    { key: box.id, class: classes },
    tie && h("path", { d: tie }),
    note.kind === "directive" && tail(box, index, map, clock),
  );
}

function tail(box, index, map, clock) {
  const isRetracted = clock.hasReached(box.note.retractedAt);
  const lead = map.boxOf(LEAD, isRetracted ? box.note.retractedAt : clock.shown);
  const [right, top] = [box.x + box.width, box.y + 12];
  const x = right + 7 + (index % TAIL_LANES) * 4;
  const bottom = Math.max(box.y + box.height, lead.y + (isRetracted ? lead.height / 2 : lead.height));
  const end = isRetracted ? `M${x - 4} ${bottom}h8` : `M${x - 3} ${bottom - 4}l3 4l3-4`;
  return h("path.tail", { d: `M${right} ${top}H${x}V${bottom}${end}` });
}

export function railBackdrop(map, omitted) {
  const title = omitted > 0 ? `Board · ${count(omitted)} earlier not shown` : "Board";
  return h(
    "div.rail",
    { style: { left: map.width - RAIL_WIDTH, width: RAIL_WIDTH, height: map.height } },
    h("span", null, title),
  );
}
