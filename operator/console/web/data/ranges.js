// A window on a stream of any size, such as a log, that grows at either end and forgets at the other.

import { redraw } from "../lib/dom.js";
import { get } from "./client.js";

const MOST_PIECES = 12;
const RETRY_MS = 3000;
/** Short pieces are read again with what follows them, so that a slow log does not push its own start out. */
const SHORT_PIECE_BYTES = 16_384;

export class RangeReader {
  /** @type {{from: number, to: number, size: number}[] | undefined} */
  pieces;
  error;
  #busy = false;
  #version;
  /** Whether the window reaches the end, and so grows with the stream. */
  #follows = false;

  /** `urlOf` takes `from`, `before` or neither, which means the tail. */
  constructor(urlOf, signal) {
    Object.assign(this, { urlOf, signal });
  }

  get from() {
    return this.pieces[0].from;
  }

  get to() {
    return this.pieces.at(-1).to;
  }

  head() {
    this.#follows = false;
    return this.#read({ from: 0 }, (piece) => [piece]);
  }

  tail() {
    this.#follows = true;
    return this.#read({}, (piece) => [piece]);
  }

  earlier() {
    if (this.pieces.length === MOST_PIECES) this.#follows = false;
    return this.#read({ before: this.from }, (piece) => [piece, ...this.pieces].slice(0, MOST_PIECES));
  }

  later() {
    const last = this.pieces.at(-1);
    const kept = last.to - last.from < SHORT_PIECE_BYTES ? this.pieces.slice(0, -1) : this.pieces;
    return this.#read({ from: kept === this.pieces ? last.to : last.from }, (piece) =>
      [...kept, piece].slice(-MOST_PIECES),
    );
  }

  /** Reads `start`, which is `head` or `tail`, and then what is new whenever `version` changes. */
  async keepUp(version, start) {
    if (this.#busy || version === this.#version) return;
    this.#version = version;
    if (!this.pieces) return this[start]();
    if (!this.#follows) return;
    await this.later();
    if (this.size - this.to <= SHORT_PIECE_BYTES) return;
    if (start === "tail") await this.tail();
    else this.#follows = false;
  }

  async #read(range, arrange) {
    if (this.#busy) return;
    this.#busy = true;
    try {
      const piece = await get(this.urlOf(range), this.signal);
      Object.assign(this, { pieces: arrange(piece), size: piece.size, ended: piece.ended, error: null });
      this.#follows ||= this.to >= this.size;
    } catch (error) {
      this.error = error;
      if (!error.isRefusal) setTimeout(() => (this.#version = undefined), RETRY_MS);
    }
    this.#busy = false;
    redraw();
  }
}
