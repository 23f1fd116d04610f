// What stands around every page.

import { outage } from "../data/stream.js";
import { h } from "../lib/dom.js";
import { param, segments, withQuery } from "../lib/router.js";
import { iconButton } from "../widgets/controls.js";
import { showDialog } from "../widgets/dialog.js";
import { icon } from "../widgets/icons.js";
import { toggleTheme } from "./theme.js";

const SECTIONS = [
  ["runs", "Runs", "play", "R"],
  ["pipelines", "Pipelines", "graph", "P"],
  ["agentiflows", "Agentiflows", "fleet", "A"],
  ["definitions", "Definitions", "file", "D"],
];

const KEYS = [
  ["R P A D", "Runs, Pipelines, Agentiflows, Definitions"],
  ["1 … 8", "A run's tabs"],
  ["j k", "Next and previous row"],
  ["/", "Search"],
  ["g", "Go to the graph or the map"],
  ["← ↑ → ↓", "Move among cards, or along the time axis"],
  ["Enter Esc", "Open; close the panel"],
  ["+ - 0", "Zoom in, zoom out, fit"],
  ["p l t", "Replay or pause; go live; go to the time axis"],
  ["[ ]", "Previous and next round"],
  ["m e", "Write a message; edit a definition"],
  ["s r n a", "Stop, retry, rerun, approve"],
  ["Ctrl Enter", "Send a message, or validate a definition"],
  ["Ctrl s", "Save a definition"],
  ["T", "Light or dark"],
];

function showKeys() {
  const row = ([keys, effect]) =>
    h(
      "div",
      null,
      h(
        "dt",
        null,
        keys.split(" ").map((key) => h("kbd", null, key)),
      ),
      h("dd", null, effect),
    );
  showDialog({ title: "Keyboard", body: () => h("dl.keys", null, KEYS.map(row)) });
}

export function sidebar(info) {
  const current = segments()[0] ?? "runs";
  const link = ([section, label, symbol, shortcut]) =>
    h(
      "a",
      {
        href: withQuery(`/${section}`, { namespace: param("namespace") }),
        "aria-current": section === current && "page",
        "aria-keyshortcuts": shortcut,
      },
      icon(symbol),
      label,
    );
  return h(
    "nav.sidebar",
    { "aria-label": "Sections" },
    h("img", { src: "/logo.svg", alt: "agentflow", width: 28, height: 28 }),
    SECTIONS.map(link),
    h(
      "footer",
      null,
      iconButton("keys", "Keyboard", { shortcut: "?", onclick: showKeys }),
      iconButton("theme", "Light or dark", { shortcut: "T", onclick: toggleTheme }),
      info && h("small", { title: `agentflow ${info.version}` }, info.mode),
    ),
  );
}

export function connectionNotice() {
  return (
    outage() &&
    h("div.outage", { role: "alert" }, icon("spinner"), h("strong", null, "Reconnecting."), outage())
  );
}
