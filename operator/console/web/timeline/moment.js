// What a card showed at the clock's moment. What was recorded without a time appears only once the card has ended.

import { sum } from "../lib/numbers.js";

/**
 * @param {import("./clock.js").Clock} clock
 * @returns {{status: string, counts: object, elapsed?: number, result?: string, spend?: object, attempt?: number}}
 */
export function cardAt(card, clock) {
  const elapsed = timeAtWork(card, clock);
  const attempt = card.attempts?.findLast((candidate) => clock.hasReached(candidate.startedAt));
  const known = { elapsed, attempt: attempt?.number, isCached: attempt?.cached, counts: card.counts };
  if (clock.at == null || clock.hasReached(card.child?.endedAt ?? card.finishedAt)) {
    return {
      ...known,
      status: presentStatus(card),
      result: card.result ?? card.child?.message,
      spend: card.spend,
    };
  }
  if (card.shape !== "node")
    return { ...known, status: elapsed == null ? "pending" : "running", counts: countsAt(card, clock) };
  if (!attempt) return { ...known, status: "pending" };
  return { ...known, status: clock.hasReached(attempt.finishedAt) ? attempt.status : "running" };
}

/** The pauses between a node's attempts do not count, unless it has too many attempts to know them. */
export function timeAtWork(card, clock) {
  const spans = card.attempts?.[0]?.number === 1 ? card.attempts : [card];
  const begun = spans.filter((span) => clock.hasReached(span.startedAt));
  const length = (span) => Math.min(span.finishedAt ?? Infinity, clock.shown) - span.startedAt;
  return begun.length > 0 ? sum(begun, length) : undefined;
}

export function presentStatus(card) {
  if (card.awaitingApproval) return "waiting";
  return ["abandoned", "interrupted"].includes(card.child?.status) ? card.child.status : card.status;
}

function countsAt({ counts: { total }, progress = [] }, clock) {
  const {
    running = 0,
    completed = 0,
    failed = 0,
    cancelled = 0,
  } = progress.findLast((point) => clock.hasReached(point.at)) ?? {};
  return {
    total,
    running,
    completed,
    failed,
    cancelled,
    pending: total - running - completed - failed - cancelled,
  };
}

/** The round that was the latest at `time`. */
export const roundAt = (rounds, time) => rounds.findLast((round) => round.startedAt <= time) ?? rounds[0];

export const roundName = (number) => `Round ${number}`;
