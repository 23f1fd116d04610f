// The Flow tab: the time axis, the map, and beneath it the list that reaches every message.

import { h, memo } from "../lib/dom.js";
import { count, dotted } from "../lib/format.js";
import { hrefWith, param, setParams } from "../lib/router.js";
import { ALL_NODES } from "../node/members.js";
import { timeBar } from "../timeline/time-bar.js";
import { iconButton } from "../widgets/controls.js";
import { emptyState, whenLoaded } from "../widgets/notices.js";
import { panelHref } from "../widgets/panel.js";
import { measured } from "../widgets/size.js";
import { placePager, placeParams } from "../widgets/table.js";
import { VirtualList } from "../widgets/virtual-list.js";
import { boardNotes } from "./board.js";
import { layOutMap } from "./layout.js";
import { flowMap } from "./map.js";
import { chosenKinds, messageFilters, messageParams, messageRow } from "./messages.js";

/** With more messages than this, arcs are drawn only for what is pointed at or chosen. */
const MOST_ARCS = 60;
const MOST_NOTES = 200;
/** A replay asks for the list this many times. */
const LIST_STEPS = 48;

function until({ at, isPlaying, start, span }) {
  if (at == null) return null;
  const step = isPlaying ? span / LIST_STEPS : 1;
  return new Date(start + Math.ceil((at - start) / step) * step + 1).toISOString();
}

function chosenFocus(run) {
  const place = Number.parseInt(param("message"));
  const message = place > 0 && run.query("messages", { after: place - 1, limit: 1 }).data?.items[0];
  if (message?.place === place) return { message, isChosen: true };
  return param("node") ? { address: param("node") } : {};
}

/** The messages to draw, and whether they are all. */
function arcMessages(run, focus) {
  const all = run.query("messages", { ...messageParams(), limit: MOST_ARCS }, "arcs").data;
  if (all?.total <= MOST_ARCS) return { messages: all.items };
  const params = {
    ...messageParams(),
    participant: focus.address,
    until: until(run.clock),
    limit: MOST_ARCS / 3,
  };
  const own = focus.address && run.query("messages", params, `arcs of ${focus.address}`).data?.items;
  return { messages: own || [focus.message ?? []].flat(), isPartial: Boolean(all) };
}

function board(run) {
  const kinds = ["post", "directive"].filter(
    (kind) => chosenKinds().length === 0 || chosenKinds().includes(kind),
  );
  const written =
    kinds.length > 0
      ? run.query("messages", { kind: kinds.join(), participant: param("who"), limit: MOST_NOTES }, "board")
          .data
      : undefined;
  return {
    written,
    claims: chosenKinds().length === 0 ? run.query("claims", { limit: MOST_NOTES }).data : undefined,
  };
}

function mapLegend({ scene }, isPartial) {
  const more =
    scene.moreChildren > 0 &&
    h("a", { href: panelHref({ card: ALL_NODES }) }, `${count(scene.moreChildren)} earlier children`);
  return (
    (more || isPartial) &&
    h("div.legend", null, dotted(isPartial && "Point at a card or a message to see its arcs."), more)
  );
}

function messageList(run, focus, pointing) {
  const isOpen = param("list") !== "closed";
  const page = run.query(
    "messages",
    { ...messageParams(), ...placeParams(), until: until(run.clock) },
    "list",
  );
  const rows = ({ items }) => {
    const sent = items.filter((message) => run.clock.hasReached(message.at));
    const row = (message) =>
      messageRow(message, { ...pointing({ message }), class: { lit: focus.message?.id === message.id } });
    const list = {
      key: JSON.stringify(placeParams()),
      label: "Messages",
      total: sent.length,
      rowHeight: 26,
      tail: true,
      row: (index) => row(sent[index]),
    };
    return sent.length > 0 ? h(VirtualList, list) : h("p.none", null, "No messages.");
  };
  return h(
    "section.drawer",
    { class: { open: isOpen && run.head.messages > 0 } },
    h(
      "div.toolbar",
      null,
      iconButton(isOpen ? "down" : "up", "List of messages", {
        "aria-expanded": isOpen,
        onclick: () => setParams({ list: isOpen ? "closed" : null }),
      }),
      h("h3", null, "Messages"),
      messageFilters(run),
      param("message") &&
        iconButton("close", "Let go of the message", {
          href: hrefWith({ message: null }),
          shortcut: "Escape",
        }),
      page.data && placePager(page.data, "message"),
    ),
    isOpen && run.head.messages > 0 && whenLoaded(page, rows),
  );
}

export function FlowTab(life) {
  const size = measured(life);
  const layout = memo(layOutMap);
  const notesOf = memo((written, claims, who) =>
    boardNotes(
      written?.items,
      claims?.items.filter((claim) => !who || claim.holder === who),
    ),
  );
  let pointed = null;

  function pointing(focus) {
    const [point, leave] = [() => (pointed = focus), () => (pointed = null)];
    return { onpointerenter: point, onpointerleave: leave, onfocusin: point, onfocusout: leave };
  }

  function drawing(run, focus) {
    if (run.scene.rounds.length === 0) return emptyState("No round has begun", run.head.message, "clock");
    const { written, claims } = board(run);
    const omittedNotes = [written, claims].reduce(
      (total, page) => total + (page ? page.total - page.items.length : 0),
      0,
    );
    const map = layout(run.scene, notesOf(written, claims, param("who")), param("open"), size.width);
    const { messages, isPartial } = arcMessages(run, focus);
    return flowMap(run, { map, messages, omittedNotes, focus, pointing, legend: mapLegend(run, isPartial) });
  }

  return ({ run }) => {
    const chosen = chosenFocus(run);
    const focus =
      pointed && (!chosen.message || pointed.message?.id !== chosen.message.id) ? pointed : chosen;
    return h(
      "div.view.flow",
      { mounted: size.track },
      timeBar(run),
      drawing(run, focus),
      messageList(run, focus, pointing),
    );
  };
}
