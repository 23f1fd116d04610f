// A run's name and standing, its goals, and how much of its budget is used.

import { h } from "../lib/dom.js";
import { compact, count, dateTime, dollars, dotted, duration, percent, words } from "../lib/format.js";
import { hrefWith, param, pathOf, withQuery } from "../lib/router.js";
import { KINDS, definitionPath } from "../lists/kinds.js";
import { button, meter } from "../widgets/controls.js";
import { banner } from "../widgets/notices.js";
import { badge, countsBar, isScripted, runStatus, statusIcon, statusPill } from "../widgets/status.js";
import { approvalBanners, rerunButton, runActions } from "./actions.js";
import { originText } from "./history.js";

const NEARLY_SPENT = 0.8;

/** Without a `head`, there is no run yet. */
export function titleRow(run) {
  const { target, object, head } = run;
  const isAsking = run.scene?.cards.some((card) => card.awaitingApproval);
  const standing = isAsking && !head.stopping ? { reason: "AwaitingApproval" } : (head ?? object?.status);
  const about =
    head &&
    dotted(
      `Run ${head.number}`,
      head.cause !== "request" && words(head.cause),
      originText(head),
      dateTime(head.startedAt),
    );
  return h(
    "header.page-head",
    null,
    h(
      "a.crumb",
      { href: withQuery(pathOf(target.kind), { namespace: target.namespace }) },
      `${KINDS[target.kind]}s`,
    ),
    h("h1", { title: dotted(`${target.namespace}/${target.name}`, object?.description) }, target.name),
    standing && statusPill(runStatus(standing)),
    head?.stopReason && badge(words(head.stopReason)),
    h("span.about", { title: head?.id }, about),
    param("run") && h("a.latest", { href: hrefWith({ run: null, t: null }) }, "Go to the latest"),
    h(
      "div.actions",
      null,
      button("Definition", { look: "bare", symbol: "file", href: definitionPath(target) }),
      head ? runActions(run) : !object?.template && rerunButton(run),
    ),
  );
}

function stat(label, value, rest, bar) {
  return h(
    "div.stat",
    null,
    h("span.label", null, label),
    h("span.value", null, h("strong", null, value), rest && ` ${rest}`),
    bar,
  );
}

function budgetStat(label, used, cap, format) {
  const fraction = cap === 0 ? 1 : used / cap;
  const tone = fraction >= 1 ? "bad" : fraction >= NEARLY_SPENT ? "wait" : "accent";
  return cap == null
    ? stat(label, format(used))
    : stat(label, format(used), `of ${format(cap)}`, meter(fraction, tone));
}

function goalStat(goal) {
  return h(
    "div.stat.goal",
    { title: dotted(goal.objective, goal.detail) },
    h("span.label", null, goal.required ? "Goal" : "Optional goal", " · ", goal.id),
    h(
      "span.value",
      null,
      statusIcon(goal.met ? "completed" : "unmet"),
      h("strong", null, `${count(goal.current)}/${count(goal.target)}`),
      h("span.objective", null, goal.objective),
    ),
    meter(goal.met ? 1 : goal.current / goal.target, goal.met ? "good" : "accent"),
  );
}

function stats({ target, head, clock }) {
  const { budget, spend, counts } = head;
  const isFleet = target.kind === "agentiflows";
  const used = head.secondsUsed * 1000 + (head.phase === "Running" ? clock.end - head.now : 0);
  return h(
    "div.stats",
    null,
    isFleet
      ? [
          h("div.goals", null, (head.goals ?? []).map(goalStat)),
          head.coverage != null &&
            stat("Coverage", percent(head.coverage), null, meter(head.coverage, "good")),
          budgetStat("Rounds", head.round ?? 0, budget.rounds, count),
        ]
      : stat("Nodes", count(counts.completed), `of ${count(counts.total)} completed`, countsBar(counts)),
    head.optimization &&
      stat("Rounds", count(head.optimization.rounds.length), `of ${count(budget.rounds)} ended`),
    isScripted(head)
      ? stat("Spend", "Scripted")
      : [
          budgetStat("Spend", spend.usd, budget.usd, dollars),
          budgetStat("Tokens", spend.tokens, budget.tokens, compact),
        ],
    budgetStat("Time", used, budget.seconds == null ? null : budget.seconds * 1000, duration),
    Object.entries(head.inputs ?? {}).map(([name, value]) =>
      stat(`Input · ${name}`, typeof value === "string" ? value : JSON.stringify(value)),
    ),
  );
}

export function runHeader(run) {
  const { head } = run;
  const approvals = approvalBanners(run);
  const isWorthSaying = head.message && (head.reason || !head.stopReason) && approvals.length === 0;
  return h(
    "div.run-head",
    null,
    titleRow(run),
    stats(run),
    isWorthSaying &&
      banner(
        head.phase === "Failed" ? "bad" : head.reason ? "wait" : "idle",
        h("strong", null, words(head.reason ?? head.phase)),
        h("span", { title: head.message }, head.message),
      ),
    approvals,
  );
}
