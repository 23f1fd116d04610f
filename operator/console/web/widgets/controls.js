// Buttons, tabs, filters and meters.

import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { clamp } from "../lib/numbers.js";
import { param, setParams } from "../lib/router.js";
import { icon } from "./icons.js";

/** A link if it has an `href`. `shortcut` is the key that works it. */
export function button(label, { symbol, shortcut, look, ...props }) {
  const title = [props["aria-label"], shortcut && `(${shortcut})`].filter(Boolean).join(" ") || null;
  return h(
    props.href ? "a.button" : "button.button",
    {
      type: props.href ? null : "button",
      title,
      "aria-keyshortcuts": shortcut,
      class: { [look]: look },
      ...props,
    },
    symbol && icon(symbol),
    label,
  );
}

export const iconButton = (symbol, label, props) =>
  button(null, { symbol, look: "bare", "aria-label": label, ...props });

/** @param {{id: string, label: string, href: string, total?: number, shortcut?: string}[]} items */
export function tabs(label, items, current) {
  const tab = (item) =>
    h(
      "a.tab",
      { href: item.href, "aria-current": item.id === current && "page", "aria-keyshortcuts": item.shortcut },
      item.label,
      item.total > 0 && h("span.tally", null, count(item.total)),
    );
  return h("nav.tabs", { "aria-label": label }, items.map(tab));
}

/** A new filter starts at the first page. */
export const choose = (name, value) => setParams({ [name]: value, offset: null, before: null, after: null });

/** Chooses the parameter `name` among `[value, label]` pairs. The first is what its absence means. */
export function segmented(label, name, choices) {
  const current = param(name) ?? choices[0][0];
  const choice = ([value, text], index) =>
    h(
      "button",
      {
        type: "button",
        "aria-pressed": value === current,
        onclick: () => choose(name, index ? value : null),
      },
      text,
    );
  return h("div.segmented", { role: "group", "aria-label": label }, choices.map(choice));
}

/** As {@link segmented}, for many choices. */
export function dropdown(label, name, choices) {
  return h(
    "select",
    { "aria-label": label, value: param(name) ?? "", onchange: (event) => choose(name, event.target.value) },
    choices.map(([value, text]) => h("option", { key: value, value }, text)),
  );
}

export function searchBox(label, name = "q") {
  return h(
    "label.search",
    null,
    icon("search"),
    h("input", {
      type: "search",
      placeholder: label,
      "aria-label": label,
      "aria-keyshortcuts": "/",
      value: param(name) ?? "",
      oninput: (event) => choose(name, event.target.value),
    }),
    h("kbd", null, "/"),
  );
}

export function meter(fraction, tone) {
  return h(
    `span.meter.tone-${tone}`,
    null,
    h("span", { style: { width: `${clamp(fraction || 0, 0, 1) * 100}%` } }),
  );
}

/** A list of `[name, value]`, without the pairs that have no value. */
export function facts(pairs) {
  const fact = ([name, value]) => h("div", null, h("dt", null, name), h("dd", null, value));
  return h("dl.facts", null, pairs.filter(([, value]) => value || value === 0).map(fact));
}
