// The time axis of either kind of run: replay, the scrubber, round bands, ticks, and the way back to the present.

import { h } from "../lib/dom.js";
import { dateTime, duration } from "../lib/format.js";
import { greatest, range, sum } from "../lib/numbers.js";
import { button, iconButton } from "../widgets/controls.js";
import { timeMarks } from "./marks.js";
import { roundAt, roundName } from "./moment.js";

const SCRUBBER_STEPS = 200;
const MOST_STEPS = 12;
const AXIS_WIDTH = 600;
/** The share of the axis that has room for a label. */
const LEAST_LABELLED = 0.04;

function roundNavigator({ scene: { rounds }, clock }) {
  const index = rounds.indexOf(roundAt(rounds, clock.shown));
  // The last moment of a round shows all that it did.
  const step = (symbol, label, shortcut, to) =>
    iconButton(symbol, label, {
      shortcut,
      disabled: !rounds[to],
      onclick: () => clock.seek(rounds[to + 1] ? rounds[to + 1].startedAt - 1 : null),
    });
  return h(
    "div.navigator",
    null,
    step("left", "Previous round", "[", index - 1),
    h(
      "span",
      null,
      roundName(rounds[index].number),
      h("span.faint", null, ` of ${rounds.at(-1).number}`),
    ),
    step("right", "Next round", "]", index + 1),
  );
}

/** Rounds, or else the steps of a short critical path that spans most of the run, or else equal stretches of time. */
function bands({ scene: { rounds, criticalPath: path = [] }, clock }) {
  if (rounds.length > 0) return rounds.map((round) => ({ ...round, label: `R${round.number}` }));
  const spanned = sum(path, (step) => (step.finishedAt ?? clock.end) - step.startedAt);
  if (path.length <= MOST_STEPS && spanned > clock.span / 2)
    return path.map((step) => ({ ...step, label: step.node }));
  const marks = timeMarks(clock.span, AXIS_WIDTH).map((offset) => clock.start + offset);
  return marks.map((startedAt, index) => ({
    startedAt,
    finishedAt: marks[index + 1],
    label: index ? duration(startedAt - clock.start) : "0",
  }));
}

function band({ startedAt, finishedAt, label }, clock) {
  const length = (finishedAt ?? clock.end) - startedAt;
  const style = { left: clock.along(startedAt), width: clock.along(clock.start + length) };
  return h("span.band", { style }, length / clock.span > LEAST_LABELLED && label);
}

/** One tick for each stretch of time in which something was said or found, in the colour of its commonest kind. */
function ticks({ scene, clock }) {
  const series = Object.entries(scene.ticks?.series ?? {});
  const totals = range(
    0,
    greatest(series, ([, counts]) => counts.length),
  ).map((bucket) => sum(series, ([, counts]) => counts[bucket]));
  const most = Math.max(...totals, 4);
  const tick = (total, bucket) => {
    if (total === 0) return [];
    const [kind] = series.reduce((best, other) =>
      (other[1][bucket] ?? 0) > (best[1][bucket] ?? 0) ? other : best,
    );
    const left = clock.along(scene.ticks.start + (bucket + 0.5) * scene.ticks.stepMs);
    return h(`i.tick.tone-${kind}`, {
      key: bucket,
      style: { left, height: 5 + 7 * Math.sqrt(total / most) },
    });
  };
  return totals.flatMap(tick);
}

function scrubber(clock) {
  const seek = ({ target }) =>
    clock.seek(
      target.valueAsNumber < SCRUBBER_STEPS
        ? clock.start + (target.valueAsNumber / SCRUBBER_STEPS) * clock.span
        : null,
    );
  return h("input", {
    type: "range",
    max: SCRUBBER_STEPS,
    value: String(Math.round(((clock.shown - clock.start) / clock.span) * SCRUBBER_STEPS)),
    "aria-label": "Time",
    "aria-valuetext": duration(clock.shown - clock.start),
    "aria-keyshortcuts": "t",
    oninput: seek,
  });
}

function presentButton(clock) {
  const props = {
    type: "button",
    "aria-pressed": clock.at == null,
    "aria-keyshortcuts": "l",
    onclick: () => clock.seek(null),
  };
  return h(
    "button.present",
    { ...props, class: { live: clock.isLive } },
    h("i"),
    clock.isLive ? "Live" : "End",
  );
}

/** @param {import("../run/page.js").Run} run */
export function timeBar(run) {
  const { clock, scene } = run;
  const hasRounds = scene.rounds?.length > 0;
  const play = clock.isPlaying
    ? button("Pause", { symbol: "pause", shortcut: "p", onclick: () => clock.pause() })
    : button(clock.at == null ? "Replay" : "Play", {
        symbol: "play",
        shortcut: "p",
        onclick: () => clock.play(),
      });
  return h(
    "div.time-bar",
    null,
    play,
    button(`${clock.speed}×`, {
      look: "bare",
      "aria-label": `Replay speed ${clock.speed}×`,
      onclick: () => clock.changeSpeed(),
    }),
    hasRounds && roundNavigator(run),
    h(
      "div.axis",
      { class: { ticked: hasRounds } },
      h(
        "div",
        null,
        bands(run).map((each) => band(each, clock)),
      ),
      h("div", null, ticks(run)),
      h("span.future", { style: { left: clock.along(clock.shown) } }),
      scrubber(clock),
    ),
    h(
      "time",
      { title: dateTime(clock.shown) },
      duration(clock.shown - clock.start),
      h("span.faint", null, ` / ${duration(clock.span)}`),
    ),
    presentButton(clock),
  );
}
