// Asks for the token, which this browser lacks or the console no longer takes.

import { signIn } from "../data/client.js";
import { h } from "../lib/dom.js";
import { button } from "../widgets/controls.js";

export function SignIn() {
  function onsubmit(event) {
    event.preventDefault();
    signIn(new FormData(event.target).get("token").split("token=").at(-1).trim());
  }

  const field = { name: "token", type: "password", required: true, pattern: "[ -~]+", autocomplete: "off" };
  return () =>
    h(
      "form.sign-in",
      { onsubmit },
      h("img", { src: "/logo.svg", alt: "", width: 40, height: 40 }),
      h("h1", null, "Sign in to the console"),
      h(
        "p",
        null,
        "This browser has no token that the console accepts. Paste the address that its command printed, or the token.",
      ),
      h("input", { ...field, "aria-label": "Address or token", mounted: (node) => node.focus() }),
      button("Sign in", { type: "submit", look: "primary" }),
    );
}
