// One modal dialog at a time. The browser keeps the focus inside it, and closes it on Escape.

import { h, redraw } from "../lib/dom.js";
import { button } from "./controls.js";

let open = null;

/**
 * `submit` is given the form's fields and the `value` of the chosen action. If it fails, the dialog stays and says why.
 * @param {{title: string, body: () => any, actions?: {label: string, value?: string, look?: string}[],
 *   submit?: (fields: object, action: string) => Promise<void>}} dialog
 */
export function showDialog(dialog) {
  open = { actions: [], ...dialog };
  redraw();
}

async function submit(event, dialog) {
  event.preventDefault();
  const form = event.target;
  dialog.busy = true;
  try {
    await dialog.submit(Object.fromEntries(new FormData(form)), event.submitter?.value);
    form.closest("dialog").close();
  } catch (error) {
    dialog.error = error.message;
  }
  dialog.busy = false;
  redraw();
}

export function dialogLayer() {
  const dialog = open;
  if (!dialog) return null;
  const action = ({ label, value, look = "primary" }) =>
    button(label, { type: "submit", value, look, disabled: dialog.busy });
  const dismiss = (event) => event.target.closest("dialog").close();
  const forget = () => open === dialog && (open = null);
  return h(
    "dialog",
    { key: dialog, "aria-label": dialog.title, mounted: (node) => node.showModal(), onclose: forget },
    h(
      "form",
      { onsubmit: (event) => submit(event, dialog) },
      h("h2", null, dialog.title),
      dialog.body(),
      dialog.error && h("p.problem", { role: "alert" }, dialog.error),
      h(
        "footer",
        null,
        dialog.actions.map(action),
        button(dialog.submit ? "Cancel" : "Close", { onclick: dismiss }),
      ),
    ),
  );
}
