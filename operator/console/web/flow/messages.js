// The message log: its filters, how one message looks, and the Messages tab.

import { h } from "../lib/dom.js";
import { count, dateTime, dotted, timeOfDay, words } from "../lib/format.js";
import { hrefWith, param, paramSet } from "../lib/router.js";
import { isSteerable } from "../run/actions.js";
import { choose, dropdown, searchBox } from "../widgets/controls.js";
import { icon } from "../widgets/icons.js";
import { emptyState, whenLoaded } from "../widgets/notices.js";
import { Scroller } from "../widgets/scroller.js";
import { badge } from "../widgets/status.js";
import { placePager, placeParams } from "../widgets/table.js";
import { Composer } from "./composer.js";

const KINDS = ["direct", "broadcast", "post", "directive", "operator"];
const MOST_NAMED = 4;

export const chosenKinds = () => KINDS.filter((kind) => paramSet("kind").has(kind));
export const messageParams = () => ({ kind: chosenKinds().join(), participant: param("who") });

export function messageFilters(run) {
  const chosen = chosenKinds();
  const toggle = (kind) =>
    choose("kind", KINDS.filter((other) => chosen.includes(other) !== (other === kind)).join());
  const chip = (kind) =>
    h(
      `button.tone-${kind}`,
      { type: "button", "aria-pressed": chosen.includes(kind), onclick: () => toggle(kind) },
      h("i.swatch"),
      words(kind),
    );
  const addresses = [
    "operator",
    "lead",
    ...run.scene.cards.filter((card) => card.child?.kind === "agent").map((card) => card.id),
  ];
  return [
    h("div.segmented", { role: "group", "aria-label": "Kinds of message" }, KINDS.map(chip)),
    dropdown("Participant", "who", [["", "Everyone"], ...addresses.map((address) => [address, address])]),
  ];
}

const addressee = (message) => message.to ?? (message.kind === "post" ? "the board" : "everyone");
const route = (message) =>
  h(
    "span.route",
    null,
    h("strong", null, message.from),
    message.kind !== "claim" && [icon("arrow"), addressee(message)],
  );
const some = (names) =>
  names.slice(0, MOST_NAMED).join(", ") +
  (names.length > MOST_NAMED ? ` and ${count(names.length - MOST_NAMED)} more` : "");

function delivery({ undelivered, missed = {}, recipients, seenBy = [], retractedAt }) {
  if (undelivered) return h("small.problem", null, `Undelivered: ${undelivered.explanation}`);
  const unseen = recipients.filter((address) => !seenBy.includes(address));
  const text = dotted(
    seenBy.length > 0 && `Seen by ${some(seenBy)}`,
    unseen.length > 0 && `Not seen by ${some(unseen)}`,
    Object.keys(missed).length > 0 && `Missed ${some(Object.keys(missed))}`,
    retractedAt && `Retracted at ${timeOfDay(retractedAt)}`,
  );
  return text && h("small", null, text);
}

export function messageEntry(message) {
  return h(
    `article.message.tone-${message.kind}`,
    { key: message.id },
    h(
      "div.line",
      null,
      route(message),
      badge(message.postKind ?? message.kind, message.kind),
      message.urgent && badge("urgent", "bad"),
      h("time.usage", { title: dateTime(message.at) }, timeOfDay(message.at)),
    ),
    h("div.plain", null, message.body),
    delivery(message),
  );
}

/** A message on one line, which chooses it. */
export function messageRow(message, extra) {
  return h(
    `a.message-row.tone-${message.kind}`,
    { ...extra, href: hrefWith({ message: message.place }), "data-row": true },
    h("time.faint", null, timeOfDay(message.at)),
    h("i.swatch", { title: message.kind }),
    route(message),
    h("span.muted", null, message.undelivered && badge("undelivered", "bad"), message.body),
  );
}

export function messagesTab(run) {
  const params = { ...messageParams(), ...placeParams(), search: param("q") };
  const page = run.query("messages", params);
  const log = ({ items }) =>
    items.length === 0
      ? emptyState(run.head.messages > 0 ? "No message matches" : "Nothing has been said", null, "text")
      : h(Scroller, {
          key: JSON.stringify(params),
          label: "Messages",
          tail: params.after == null,
          content: h("div.column", null, items.map(messageEntry)),
        });
  return [
    h(
      "div.toolbar",
      null,
      searchBox("Search messages"),
      messageFilters(run),
      page.data && placePager(page.data, "message"),
    ),
    whenLoaded(page, log),
    isSteerable(run) && h(Composer, { key: "composer", run }),
  ];
}
