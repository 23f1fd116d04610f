// The size of an element, for views that draw only what fits.

import { redraw } from "../lib/dom.js";

/** Give `track` to an element as its `mounted` hook. Both sizes are 0 until then. */
export function measured({ signal }) {
  const size = { width: 0, height: 0, node: null, track };
  const observer = new ResizeObserver(measure);
  signal.addEventListener("abort", () => observer.disconnect());

  function measure() {
    Object.assign(size, { width: size.node.clientWidth, height: size.node.clientHeight });
    redraw();
  }

  function track(node) {
    size.node = node;
    observer.disconnect();
    observer.observe(node);
    measure();
  }

  return size;
}
