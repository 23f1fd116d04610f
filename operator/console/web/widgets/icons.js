// Line drawings on a grid of 16.

import { h } from "../lib/dom.js";

const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 1 0 0-12.5";
const PATHS = {
  check: `${RING}M5.4 8.2l1.8 1.8l3.4-3.8`,
  cross: `${RING}M5.9 5.9l4.2 4.2M10.1 5.9l-4.2 4.2`,
  ring: RING,
  spinner: "M8 1.75a6.25 6.25 0 1 1-6.25 6.25",
  minus: `${RING}M5.4 8h5.2`,
  slash: `${RING}M3.7 12.3l8.6-8.6`,
  hold: `${RING}M6.5 5.8v4.4M9.5 5.8v4.4`,
  alert: `${RING}M8 4.9v3.5M8 10.9v.1`,
  clock: `${RING}M8 4.8v3.4l2.1 1.3`,
  play: "M4.5 2.8v10.4l8.5-5.2z",
  pause: "M5.2 3v10M10.8 3v10",
  stop: "M4 4h8v8h-8z",
  retry: "M2.6 8a5.4 5.4 0 1 0 1.7-3.9L2.5 5.8M2.5 2.6v3.2h3.2",
  close: "M4 4l8 8M12 4l-8 8",
  left: "M10 3.5L5.5 8l4.5 4.5",
  right: "M6 3.5L10.5 8L6 12.5",
  down: "M3.5 6L8 10.5L12.5 6",
  up: "M3.5 10L8 5.5L12.5 10",
  arrow: "M3 8h10M9.5 4.5L13 8l-3.5 3.5",
  plus: "M8 3.5v9M3.5 8h9",
  less: "M3.5 8h9",
  fit: "M2.5 6V2.5H6M10 2.5h3.5V6M13.5 10v3.5H10M6 13.5H2.5V10",
  search: "M7 2.5a4.5 4.5 0 1 0 0 9a4.5 4.5 0 1 0 0-9M10.4 10.4l3.1 3.1",
  text: "M3 4h10M3 8h10M3 12h6",
  file: "M4 1.8h5l3.2 3.2v9.2H4zM9 1.8V5h3.2",
  folder: "M1.8 3.2h4.4l1.5 1.8h6.5v7.8H1.8z",
  download: "M8 2.5v8M4.8 7.5L8 10.7l3.2-3.2M3 13.5h10",
  lock: "M3.5 7.2h9v6.3h-9zM5.5 7.2V5a2.5 2.5 0 0 1 5 0v2.2",
  graph: "M1.8 6.3h3.6v3.4H1.8zM10.6 2.3h3.6v3.4h-3.6zM10.6 10.3h3.6v3.4h-3.6zM5.4 8H8M10.6 4H8v8h2.6",
  fleet:
    "M3.5 2v12M3.5 4.5H9M3.5 11.5H9M11.2 2.5a2 2 0 1 0 0 4a2 2 0 1 0 0-4M11.2 9.5a2 2 0 1 0 0 4a2 2 0 1 0 0-4",
  theme: `${RING}M8 1.75v12.5M8 5l3.5-2M8 8.5l5.5-3M8 12l6-3.5`,
  keys: "M1.5 4h13v8h-13zM4.3 6.6h.1M6.8 6.6h.1M9.2 6.6h.1M11.7 6.6h.1M5.2 9.5h5.6",
  terminal: "M3 4.5L6.5 8L3 11.5M8.5 11.5H13",
};

export function icon(name) {
  return h(
    `svg.icon.icon-${name}`,
    { viewBox: "0 0 16 16", "aria-hidden": true },
    h("path", { d: PATHS[name] }),
  );
}
