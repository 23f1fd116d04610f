// Where a time axis gets its labels.

import { range, roundStep } from "../lib/numbers.js";

const LABEL_WIDTH = 90;
const [SECOND, MINUTE, HOUR] = [1000, 60_000, 3_600_000];
const STEPS = [
  15 * SECOND,
  30 * SECOND,
  ...[1, 2, 5, 10, 15, 30].map((n) => n * MINUTE),
  ...[1, 2, 6, 12].map((n) => n * HOUR),
];

/** Round offsets into `span` milliseconds, as many as fit in `width` pixels. */
export function timeMarks(span, width) {
  const least = Math.max(1, (span * LABEL_WIDTH) / Math.max(width, LABEL_WIDTH));
  const step =
    least <= 10 * SECOND
      ? roundStep(least)
      : (STEPS.find((size) => size >= least) ?? 24 * HOUR * Math.ceil(least / (24 * HOUR)));
  return range(0, Math.floor(span / step) + 1).map((index) => index * step);
}
