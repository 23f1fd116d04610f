// Sends the operator's message to the lead, a role, a unit or everybody.

import { objectUrl, post } from "../data/client.js";
import { h, redraw } from "../lib/dom.js";
import { button } from "../widgets/controls.js";
import { toast } from "../widgets/notices.js";

function addresses(run) {
  const live = (run.query("participants").data?.items ?? []).filter(
    (participant) => participant.live && participant.address !== "lead",
  );
  return [
    ...new Set([
      "lead",
      "broadcast",
      ...live.map(({ agent }) => `role:${agent}`),
      ...live.map(({ address }) => address),
    ]),
  ];
}

export function Composer() {
  const draft = { body: "", to: "lead", urgent: false };
  let isSending = false;
  let problem = null;

  async function send(event, target) {
    event.preventDefault();
    [isSending, problem] = [true, null];
    try {
      toast((await post(objectUrl(target, "messages"), draft)).message);
      Object.assign(draft, { body: "", urgent: false });
    } catch (error) {
      problem = error.message;
    }
    isSending = false;
    redraw();
  }

  const bound = (name, property = "value") => ({
    [property]: draft[name],
    oninput: (event) => (draft[name] = event.target[property]),
  });

  return ({ run }) => {
    if (run.head.finishedAt)
      return h("p.composer.muted", null, "The run has ended, so it takes no messages.");
    // An addressee who leaves stays chosen, so that the message is refused rather than sent to somebody else.
    const choices = [...new Set([...addresses(run), draft.to])];
    return h(
      "form.composer",
      { onsubmit: (event) => send(event, run.target) },
      h("textarea", {
        ...bound("body"),
        rows: 2,
        required: true,
        placeholder: "Steer the fleet…",
        "aria-label": "Message",
        "aria-keyshortcuts": "m",
      }),
      h(
        "div.line",
        null,
        h(
          "select",
          { ...bound("to"), "aria-label": "To" },
          choices.map((address) => h("option", { key: address, value: address }, `To ${address}`)),
        ),
        h(
          "label.line",
          { title: "It is shown first, and ends the lead's round early." },
          h("input", { ...bound("urgent", "checked"), type: "checkbox" }),
          "Urgent",
        ),
        h("span.problem", { role: "alert" }, problem),
        button("Send", {
          type: "submit",
          look: "primary",
          shortcut: "Control+Enter",
          disabled: isSending,
        }),
      ),
    );
  };
}
