// The cards of the lead's rounds, and those that stand for several children.

import { place } from "../graph/canvas.js";
import { h } from "../lib/dom.js";
import { count, dotted, duration, plural, words } from "../lib/format.js";
import { sum } from "../lib/numbers.js";
import { paramSet, toggleInParam } from "../lib/router.js";
import { cardAt, roundName } from "../timeline/moment.js";
import { iconButton } from "../widgets/controls.js";
import { icon } from "../widgets/icons.js";
import { badge, countsBar, countsText, spendText, statusIcon } from "../widgets/status.js";

const STATUS_OF_OUTCOME = {
  yielded: "completed",
  turn_budget_hit: "incomplete",
  interrupted: "interrupted",
  error: "failed",
};
const COUNTED_AS = {
  abandoned: "cancelled",
  interrupted: "cancelled",
  retrying: "running",
  queued: "pending",
  ready: "pending",
};

export const roundStatus = (round) =>
  round.finishedAt ? (STATUS_OF_OUTCOME[round.outcome] ?? "cancelled") : "running";

function goalsLine({ goals = [], findings }) {
  const goal = ({ id, met, current, target }) =>
    badge(`${id} ${count(current)}/${count(target)}`, met ? "good" : "idle");
  return h(
    "div.chips",
    { title: dotted(...goals.map(({ id, current, target }) => `${id} ${current}/${target}`)) },
    goals.map(goal),
    findings > 0 && badge(plural(findings, "finding"), "wait"),
  );
}

export function roundCard({ lead, canFold }, run, extra) {
  const { round } = lead;
  const { clock } = run;
  const isOver = clock.hasReached(round.finishedAt);
  const decision = isOver ? round.decision || round.message || words(round.outcome) : "The lead is at work.";
  const opened = [canFold && lead.id, `all-${lead.id}`, `board-${lead.id}`].filter((name) =>
    paramSet("open").has(name),
  );
  return h(
    "div.card.round",
    { ...extra, key: lead.id, style: place(lead), "data-status": isOver ? roundStatus(round) : "running" },
    h(
      "div.line",
      null,
      statusIcon(isOver ? roundStatus(round) : "running"),
      h(
        "a.name",
        { href: run.tabHref("transcript", { round: round.number }), "data-box": lead.id },
        roundName(round.number),
      ),
      opened.length > 0 &&
        iconButton("up", `Fold ${roundName(round.number)}`, {
          onclick: () => opened.forEach((name) => toggleInParam("open", name)),
        }),
      badge(isOver && round.outcome !== "yielded" ? words(round.outcome) : "lead", "accent"),
    ),
    h("div.decision", { title: decision, class: { faint: !isOver } }, decision),
    goalsLine(isOver ? round : clock.at == null ? { ...round, goals: run.head.goals } : {}),
    h(
      "div.line.foot",
      null,
      h("span.who", null, icon("text"), "Transcript"),
      h(
        "span.usage",
        null,
        dotted(
          (isOver || clock.at == null) && spendText(round.spend),
          duration(Math.min(round.finishedAt ?? Infinity, clock.shown) - round.startedAt),
        ),
      ),
    ),
  );
}

export function foldCard(fold, clock, extra) {
  const cards = fold.cards.filter((card) => clock.hasReached(card.child.dispatchedAt));
  if (cards.length === 0) return [];
  const moments = cards.map((card) => cardAt(card, clock));
  const counts = {};
  for (const { status } of moments)
    counts[COUNTED_AS[status] ?? status] = (counts[COUNTED_AS[status] ?? status] ?? 0) + 1;
  const spend = {
    usd: sum(moments, (moment) => moment.spend?.usd),
    tokens: sum(moments, (moment) => moment.spend?.tokens),
  };
  const title =
    fold.sort === "more" ? `+${count(cards.length)} more` : plural(cards.length, "child", "children");
  return h(
    "div.card.folded",
    { ...extra, key: fold.id, style: place(fold) },
    h(
      "div.line",
      null,
      icon("down"),
      h(
        "button.name",
        { type: "button", "data-box": fold.id, onclick: () => toggleInParam("open", fold.opens) },
        title,
      ),
      h("span.usage", null, spendText(spend)),
    ),
    h("div.gauge", null, countsBar(counts)),
    h("div.line.foot", null, h("span.who", null, countsText(counts))),
  );
}
