// The frame of what opens beside a view.

import { h } from "../lib/dom.js";
import { hrefWith } from "../lib/router.js";
import { iconButton } from "./controls.js";

const CLOSED = {
  node: null,
  card: null,
  finding: null,
  generated: null,
  pane: null,
  attempt: null,
  stream: null,
};

/** This address with the panel that `opening` names, and no other. */
export const panelHref = (opening) => hrefWith({ ...CLOSED, ...opening });

/** Takes the focus when it opens, and gives it back when it closes. */
function Panel({ signal }) {
  const opener = document.activeElement;
  signal.addEventListener(
    "abort",
    () => document.activeElement.closest(".panel") && opener.focus({ preventScroll: true }),
  );
  return ({ title, lead, detail, actions, content }) =>
    h(
      "aside.panel",
      { "aria-label": title, tabindex: -1, mounted: (node) => node.focus() },
      h(
        "header",
        null,
        lead,
        h("div", null, h("h2", null, title), detail && h("small", null, detail)),
        actions,
        iconButton("close", "Close", { href: panelHref(), shortcut: "Escape" }),
      ),
      content,
    );
}

export const panel = (heading, ...content) =>
  h(Panel, { key: heading.key ?? heading.title, ...heading, content });
