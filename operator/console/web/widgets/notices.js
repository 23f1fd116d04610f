// What stands in for content that is empty, on its way or refused, and what an action reports.

import { h, redraw } from "../lib/dom.js";
import { button } from "./controls.js";
import { icon } from "./icons.js";

const TOAST_MS = 6000;
const REFUSALS = {
  403: ["lock", "You may not see this"],
  404: ["search", "Not found"],
};

export function emptyState(title, detail, symbol) {
  return h("div.notice", null, symbol && icon(symbol), h("h3", null, title), detail && h("p", null, detail));
}

export const loadingState = () =>
  h("div.notice.loading", { role: "status" }, icon("spinner"), h("p", null, "Loading…"));

export function errorState(error, retry) {
  const [symbol, title] = REFUSALS[error.status] ?? ["alert", "This could not be loaded"];

  return h(
    "div.notice",
    { role: "alert" },
    icon(symbol),
    h("h3", null, title),
    h("p", null, error.message),
    retry && button("Try again", { onclick: retry }),
  );
}

/** `view(data)` once a query has data. */
export function whenLoaded({ data, error, retry }, view) {
  if (error && (data === undefined || error.isRefusal)) return errorState(error, retry);
  return data === undefined ? loadingState() : view(data);
}

export function banner(tone, ...content) {
  return h(`div.banner.tone-${tone}`, { role: "status" }, icon("alert"), content);
}

const toasts = new Set();

export function toast(text, tone = "good") {
  const shown = { text, tone };
  toasts.add(shown);
  redraw();
  setTimeout(() => {
    toasts.delete(shown);
    redraw();
  }, TOAST_MS);
}

export function toastStack() {
  const view = (shown) =>
    h(
      `div.toast.tone-${shown.tone}`,
      { key: shown },
      icon(shown.tone === "good" ? "check" : "alert"),
      shown.text,
    );
  return h("div.toasts", { "aria-live": "polite" }, [...toasts].map(view));
}
