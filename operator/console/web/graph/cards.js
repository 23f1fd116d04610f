// The cards that both a Pipeline's graph and the Flow map are made of.

import { h } from "../lib/dom.js";
import { count, dotted, duration, words } from "../lib/format.js";
import { param } from "../lib/router.js";
import { cardAt, roundName } from "../timeline/moment.js";
import { icon } from "../widgets/icons.js";
import { panelHref } from "../widgets/panel.js";
import { badge, countsBar, spendText, statusIcon, tokensText, toneOf } from "../widgets/status.js";
import { place } from "./canvas.js";

const SCRIPTS = new Set(["shell", "python", "sync", "approval", "pipeline"]);

export const cardHref = (card) => panelHref(card.shape === "node" ? { node: card.id } : { card: card.id });
export const isChosen = (card) => [param("node"), param("card")].includes(card.id);

/** Inside a frame, the frame's name goes without saying. */
export function cardName(card) {
  return (
    card.label ??
    (card.frame && card.id.startsWith(`${card.frame}.`) ? card.id.slice(card.frame.length + 1) : card.id)
  );
}

/** How many nodes a card stands for. */
export const sizeText = (card) => (card.unlisted ? "×?" : `×${count(card.counts.total)}`);

function heading(card, moment) {
  const link = { href: cardHref(card), "data-box": card.id, "aria-current": isChosen(card), title: card.id };
  const kind =
    card.child?.kind ??
    (card.shape === "workflow" ? "workflow" : card.shape === "node" ? card.agent : sizeText(card));
  return [
    statusIcon(moment.status),
    h("a.name", link, cardName(card)),
    card.kept ? badge("kept as the result", "good") : kind && badge(kind),
  ];
}

function usage({ spend, elapsed }) {
  return h(
    "span.usage",
    { title: spendText(spend) },
    dotted(tokensText(spend), elapsed != null && duration(elapsed)),
  );
}

function authorship({ child }) {
  if (child?.kind !== "generated") return null;
  const text = child.written
    ? `Written by ${child.written.by} in ${roundName(child.written.round).toLowerCase()}`
    : "Its definition";
  return h("a.aside", { href: panelHref({ generated: child.name }) }, icon("file"), text);
}

function frame(box, moment, props) {
  const { card } = box;
  return h("div.frame", props, h("div.line", null, heading(card, moment), authorship(card), usage(moment)));
}

function summaryLine(card, moment) {
  if (card.counts.total === 0) return h("div.result.faint", null, "No members");
  if (card.unlisted && moment.status === "pending") return h("div.result.faint", null, "Not listed yet");
  if (card.shape !== "node" && !card.unlisted)
    return h(
      "div.gauge",
      null,
      countsBar(moment.counts),
      `${count(moment.counts.completed)}/${count(moment.counts.total)}`,
    );
  const text = moment.result || (moment.status === "waiting" ? "Waits for approval" : card.child?.task);
  return h("div.result", { title: text, class: { faint: !moment.result } }, text || words(moment.status));
}

/** `extra` holds further classes and handlers. */
export function cardView(box, clock, extra = {}) {
  const { card } = box;
  const moment = cardAt(card, clock);
  const classes = {
    [`tone-${toneOf(moment.status)}`]: true,
    chosen: isChosen(card),
    folded: card.shape !== "node" && !box.isFrame,
    ...extra.class,
  };
  const props = { ...extra, key: box.id, style: place(box), class: classes, "data-status": moment.status };
  if (box.isFrame) return frame(box, moment, props);

  const hasTranscript = card.shape === "node" && moment.attempt != null && !SCRIPTS.has(card.agent);
  const who = card.child?.name ?? card.model ?? (card.shape !== "node" && card.agent);
  return h(
    "div.card",
    props,
    h("div.line", null, heading(card, moment)),
    summaryLine(card, moment),
    h(
      "div.line.foot",
      null,
      h(
        "span.who",
        { title: card.model },
        dotted(moment.isCached && "cached", moment.attempt > 1 && `attempt ${moment.attempt}`, who),
      ),
      usage(moment),
      hasTranscript &&
        h(
          "a.aside",
          {
            href: panelHref({ node: card.id, pane: "trace" }),
            tabindex: -1,
            "aria-label": `Transcript of ${card.id}`,
            title: "Transcript",
          },
          icon("text"),
        ),
    ),
  );
}
