// The moment that a run is shown at: its present, one that the reader has chosen, or a replay from there on.

import { redraw } from "../lib/dom.js";
import { clamp } from "../lib/numbers.js";
import { param, setParams } from "../lib/router.js";

/** A replay takes this long, however long the run took. */
const REPLAY_MS = 16_000;
const SPEEDS = [1, 2, 4, 0.5];
/** Browsers limit how often the address may change. */
const SETTLE_MS = 150;

export class Clock {
  start = 0;
  end = 0;
  isLive = false;
  /** The moment shown, or null for the present. */
  at = null;
  speed = 1;
  #lastFrame = null;
  #settling = null;

  /** Keeps a moment that was just chosen out of the next page's address. */
  stop() {
    clearTimeout(this.#settling);
  }

  get isPlaying() {
    return this.#lastFrame != null;
  }

  get span() {
    return Math.max(1, this.end - this.start);
  }

  get shown() {
    return this.at ?? this.end;
  }

  /** A clock that stays in the present. */
  get present() {
    return Object.assign(new Clock(), { start: this.start, end: this.end, isLive: this.isLive });
  }

  /** Whether what happened at `time` has happened by the moment shown. */
  hasReached(time) {
    return time != null && (this.at == null || time <= this.at);
  }

  /** How far along the axis `time` lies, as a CSS length. */
  along(time) {
    return `${clamp((time - this.start) / this.span, 0, 1) * 100}%`;
  }

  /** The position on the axis of what began at `from` and, if it has ended, did so at `to`. */
  stretch(from, to) {
    return {
      left: this.along(from),
      width: this.along(this.start + Math.min(to ?? Infinity, this.shown) - from),
    };
  }

  /** Called once before each drawing. */
  tick({ head, receivedAt }) {
    const now = performance.now();
    this.isLive = head.finishedAt == null;
    this.start = head.startedAt;
    this.end = head.finishedAt ?? head.now + (now - receivedAt);
    if (this.isPlaying) this.#advance(now);
    else if (this.#settling == null) this.at = this.#addressed();
  }

  play() {
    if (this.at == null || this.at >= this.end) this.at = this.start;
    this.#lastFrame = performance.now();
  }

  pause() {
    this.seek(this.at);
  }

  /** Null goes to the present. */
  seek(time) {
    this.#lastFrame = null;
    this.at = time == null ? null : clamp(time, this.start, this.end);
    const t = this.at == null ? null : Math.round(this.at - this.start);
    clearTimeout(this.#settling);
    this.#settling = setTimeout(() => {
      this.#settling = null;
      setParams({ t });
    }, SETTLE_MS);
  }

  changeSpeed() {
    this.speed = SPEEDS[(SPEEDS.indexOf(this.speed) + 1) % SPEEDS.length];
  }

  #advance(now) {
    // A replay of a live run must go faster than the run, to catch up with it.
    const rate = Math.max((this.speed * this.span) / REPLAY_MS, this.isLive ? 2 : 0);
    this.at += (now - this.#lastFrame) * rate;
    this.#lastFrame = now;
    if (this.at >= this.end) this.seek(null);
    redraw();
  }

  #addressed() {
    const offset = Number.parseFloat(param("t"));
    return Number.isFinite(offset) ? clamp(this.start + offset, this.start, this.end) : null;
  }
}
