// How phases, states and spend look. Each has a shape and a word beside its colour.

import { h } from "../lib/dom.js";
import { compact, count, dollars, dotted, words } from "../lib/format.js";
import { icon } from "./icons.js";

const LOOKS = {
  completed: ["good", "check"],
  done: ["good", "check"],
  running: ["busy", "spinner"],
  stopping: ["wait", "spinner"],
  retrying: ["wait", "retry"],
  waiting: ["wait", "hold"],
  incomplete: ["wait", "alert"],
  interrupted: ["wait", "slash"],
  failed: ["bad", "cross"],
  cancelled: ["idle", "slash"],
  abandoned: ["idle", "slash"],
  skipped: ["idle", "minus"],
  template: ["idle", "file"],
  queued: ["idle", "clock"],
  idle: ["idle", "clock"],
};
const COUNTED = ["completed", "failed", "running", "cancelled", "skipped", "pending"];

const lookOf = (status) => LOOKS[status] ?? ["idle", "ring"];
export const toneOf = (status) => lookOf(status)[0];

export function statusIcon(status) {
  const [tone, symbol] = lookOf(status);
  return h(
    `span.status-icon.tone-${tone}`,
    { role: "img", "aria-label": words(status), title: words(status) },
    icon(symbol),
  );
}

export function statusPill(status) {
  const [tone, symbol] = lookOf(status);
  return h(`span.pill.tone-${tone}`, null, icon(symbol), words(status));
}

/** A run that has ended short of its goals is `Completed`, but must not look like a success. */
export function runStatus({ phase = "Pending", reason, stopping }) {
  if (["Incomplete", "Template", "Queued", "Idle"].includes(reason)) return reason.toLowerCase();
  if (reason === "AwaitingApproval") return "waiting";
  return stopping && phase === "Running" ? "stopping" : phase.toLowerCase();
}

export const badge = (text, tone = "idle") => h(`span.badge.tone-${tone}`, null, text);

export const countsText = (counts) =>
  dotted(...COUNTED.map((status) => counts[status] > 0 && `${count(counts[status])} ${status}`));

/** A bar with a share for each state. */
export function countsBar(counts) {
  const share = (status) =>
    counts[status] > 0 &&
    h(`span.tone-${toneOf(status)}.share-${status}`, { style: { "flex-grow": String(counts[status]) } });
  return h(
    "span.shares",
    { role: "img", "aria-label": countsText(counts), title: countsText(counts) },
    COUNTED.map(share),
  );
}

export const isScripted = ({ spend, spendSummary }) => !spend?.tokens && spendSummary?.endsWith("(scripted)");
export const tokensText = (spend) => spend?.tokens > 0 && `${compact(spend.tokens)} tok`;
export const spendText = (spend) => dotted(spend?.usd > 0 && dollars(spend.usd), tokensText(spend));
