// A control with `aria-keyshortcuts` is worked by that key. So a shortcut exists exactly while its control does.

import { redraw } from "./dom.js";

const TYPING = "input:not([type=checkbox], [type=range]), textarea, select";

export function startShortcuts() {
  addEventListener("keydown", (event) => {
    if (event.defaultPrevented || event.altKey || document.querySelector("dialog[open]")) return;
    const held = event.ctrlKey || event.metaKey;
    if (event.target.matches(TYPING) && !held) {
      if (event.key === "Escape") event.target.blur();
      return;
    }
    if (!held && ["j", "k"].includes(event.key)) return stepThroughRows(event);
    const name = held ? `Control+${event.key}` : event.key;
    const control = [...document.querySelectorAll("[aria-keyshortcuts]:not(:disabled)")].findLast(
      (candidate) => candidate.getAttribute("aria-keyshortcuts").split(" ").includes(name),
    );
    if (!control) return;
    event.preventDefault();
    if (control.matches("input, textarea, [tabindex]")) control.focus();
    else control.click();
    redraw();
  });
}

/** Moves the focus among the rows of the list that has it, or else of the page's first list. */
function stepThroughRows(event) {
  const list = event.target.closest("[data-rows]") ?? document.querySelector("[data-rows]");
  const rows = [...(list?.querySelectorAll("[data-row]") ?? [])];
  const focused = rows.indexOf(event.target);
  const index = focused >= 0 ? focused : rows.findIndex((row) => row.ariaCurrent === "true");
  rows[index < 0 ? 0 : index + (event.key === "j" ? 1 : -1)]?.focus();
}
