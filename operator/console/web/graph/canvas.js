// A surface that pans and zooms, draws only what is in view, and moves among its cards by the arrow keys.

import { h, redraw } from "../lib/dom.js";
import { percent } from "../lib/format.js";
import { clamp } from "../lib/numbers.js";
import { iconButton } from "../widgets/controls.js";
import { measured } from "../widgets/size.js";

/** @typedef {{id: string, x: number, y: number, width: number, height: number}} Box */

const [LEAST_ZOOM, LEAST_FIRST_ZOOM, MOST_ZOOM, ZOOM_STEP] = [0.25, 0.8, 1.6, 1.2];
const MARGIN = 200;
const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export const place = ({ x, y, width, height }) => ({ left: x, top: y, width, height });

/** The nearest box that lies in a direction. Being off to the side counts more than being far. */
function neighbour(boxes, from, [dx, dy]) {
  let best = { distance: Infinity };
  for (const box of boxes) {
    const [x, y] = [box.x - from.x, box.y - from.y];
    const ahead = x * dx + y * dy;
    const distance = ahead + 3 * Math.abs(x * dy + y * dx);
    if (ahead > 8 && distance < best.distance) best = { box, distance };
  }
  return best.box;
}

/**
 * Props: the content's `width` and `height`, a `label`, the `boxes` that take the focus (each drawn with its id as
 * `data-box`), and `content(inView)`. The box `reveal` is scrolled to whenever it changes. `centred` centres a small
 * drawing, and `legend` floats in a corner.
 */
export function Canvas(life) {
  const size = measured(life);
  let props, chosenZoom, drag, revealed, awaitedFocus, awaitedScroll;

  const fitting = () => Math.min(1, size.width / props.width, size.height / props.height);
  const zoom = () => chosenZoom ?? clamp(size.width / props.width, LEAST_FIRST_ZOOM, 1);

  function zoomTo(wanted) {
    const { scrollLeft, scrollTop } = size.node;
    const before = zoom();
    chosenZoom = clamp(wanted, LEAST_ZOOM, MOST_ZOOM);
    const keep = (offset, extent) => ((offset + extent / 2) * chosenZoom) / before - extent / 2;
    awaitedScroll = [keep(scrollLeft, size.width), keep(scrollTop, size.height)];
  }

  function scrollTo(box) {
    const { node } = size;
    const nearest = (offset, start, length, extent) =>
      Math.min(start * zoom() - 24, Math.max(offset, (start + length) * zoom() + 24 - extent));
    node.scrollTo(
      nearest(node.scrollLeft, box.x, box.width, node.clientWidth),
      nearest(node.scrollTop, box.y, box.height, node.clientHeight),
    );
  }

  function drawn(node) {
    if (awaitedScroll) node.scrollTo(...awaitedScroll);
    awaitedScroll = null;
    if (size.width && props.reveal?.id !== revealed) {
      revealed = props.reveal?.id;
      if (props.reveal) scrollTo(props.reveal);
    }
    const awaited = awaitedFocus && node.querySelector(`[data-box="${CSS.escape(awaitedFocus)}"]`);
    if (awaited) {
      awaited.focus({ preventScroll: true });
      awaitedFocus = null;
    }
  }

  function onkeydown(event) {
    if (!DIRECTIONS[event.key]) return;
    event.preventDefault();
    const id = awaitedFocus ?? event.target.closest("[data-box]")?.dataset.box;
    const from = props.boxes.find((box) => box.id === id);
    const next = from ? neighbour(props.boxes, from, DIRECTIONS[event.key]) : props.boxes[0];
    if (!next) return;
    awaitedFocus = next.id;
    scrollTo(next);
  }

  const handlers = {
    onkeydown,
    onscroll: redraw,
    onwheel(event) {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      zoomTo(zoom() * Math.exp(-clamp(event.deltaY, -20, 20) / 200));
    },
    onpointerdown(event) {
      if (event.button !== 0 || event.target.closest("a, button") || event.offsetX > size.width) return;
      drag = { x: event.clientX + size.node.scrollLeft, y: event.clientY + size.node.scrollTop };
      size.node.setPointerCapture(event.pointerId);
    },
    onlostpointercapture: () => (drag = null),
  };

  function inView(box) {
    const { scrollLeft = 0, scrollTop = 0 } = size.node ?? {};
    const overlaps = (start, length, offset, extent) =>
      (start + length) * zoom() > offset - MARGIN && start * zoom() < offset + extent + MARGIN;
    return (
      overlaps(box.x, box.width, scrollLeft, size.width) &&
      overlaps(box.y, box.height, scrollTop, size.height)
    );
  }

  const controls = () =>
    h(
      "div.zoom",
      null,
      iconButton("less", "Zoom out", { shortcut: "-", onclick: () => zoomTo(zoom() / ZOOM_STEP) }),
      h("span", null, percent(zoom())),
      iconButton("plus", "Zoom in", { shortcut: "+", onclick: () => zoomTo(zoom() * ZOOM_STEP) }),
      iconButton("fit", "Fit", { shortcut: "0", onclick: () => zoomTo(fitting()) }),
    );

  return (given) => {
    props = given;
    const { width, height, label, centred, content } = props;
    const onpointermove =
      drag && ((event) => drag && size.node.scrollTo(drag.x - event.clientX, drag.y - event.clientY));
    const access = { tabindex: 0, role: "group", "aria-label": label, "aria-keyshortcuts": "g" };
    return h(
      "div.canvas",
      null,
      h(
        "div.surface",
        {
          ...access,
          ...handlers,
          onpointermove,
          mounted: size.track,
          drawn,
          class: { dragging: drag, centred },
        },
        h(
          "div.extent",
          { style: { width: Math.floor(width * zoom()), height: Math.floor(height * zoom()) } },
          h(
            "div.world",
            { style: { width, height, transform: `scale(${zoom()})` } },
            size.width > 0 && content(inView),
          ),
        ),
      ),
      props.legend,
      controls(),
    );
  };
}
