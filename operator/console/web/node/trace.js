// What an agent said and did. Its own words are shown, and all else folds to a line.

import { h } from "../lib/dom.js";
import { icon } from "../widgets/icons.js";
import { markdown } from "../widgets/markdown.js";

const SYMBOLS = {
  tool_call: "terminal",
  tool_result: "arrow",
  reasoning: "text",
  warning: "alert",
  error: "cross",
};
const GLIMPSE = 200;

function indented(content) {
  try {
    return JSON.stringify(JSON.parse(content), null, 2);
  } catch {
    return content;
  }
}

/** Builds its content only once it is opened. */
function Step() {
  let isOpen = false;
  return ({ kind, title, content = "", cut }) =>
    h(
      `details.trace-step.${kind}`,
      { ontoggle: (event) => (isOpen = event.target.open) },
      h(
        "summary",
        null,
        icon(SYMBOLS[kind] ?? "text"),
        h("strong", null, title),
        h("span", null, content.slice(0, GLIMPSE)),
      ),
      isOpen && [
        h("pre.code", null, indented(content)),
        cut && h("small", null, "This is its start. The logs have all of it."),
      ],
    );
}

export function traceEvents(events) {
  const view = (event) =>
    event.kind === "message" && event.title === "assistant"
      ? h("div.said", null, markdown(event.content ?? ""))
      : h(Step, event);
  return h("div.trace", null, events.map(view));
}
