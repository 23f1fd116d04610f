// Stop, retry, rerun and approve. Each asks first, as each ends work or spends money.

import { objectUrl, post } from "../data/client.js";
import { h } from "../lib/dom.js";
import { hrefWith, param, setParams } from "../lib/router.js";
import { button } from "../widgets/controls.js";
import { showDialog } from "../widgets/dialog.js";
import { banner, toast } from "../widgets/notices.js";
import { markdown } from "../widgets/markdown.js";

const MOST_BANNERS = 3;

async function steer(target, verb, body) {
  toast((await post(objectUrl(target, verb), body)).message);
}

const paragraph = (text) => h("p", null, text);
const field = (label, control) => h("label.field", null, label, control);

/** Steering acts on an object's latest run, so an earlier one offers none. */
export const isSteerable = ({ object, head }) => !param("run") || object?.status?.run === head.id;

function askToStop({ target, object }) {
  const graceful =
    target.kind === "agentiflows"
      ? "The lead ends its round, and starts nothing more."
      : "Nodes at work get a second to end, and nothing more starts.";
  showDialog({
    title: `Stop ${target.name}?`,
    body: () => [
      paragraph(`${graceful} Stop now ends all work at once.`),
      object?.trigger && paragraph("This stops every run of its trigger, and empties the queue."),
    ],
    actions: [{ label: "Stop" }, { label: "Stop now", value: "now", look: "danger" }],
    submit: (_, action) => steer(target, "stop", { now: action === "now" }),
  });
}

export function askToStopNode({ target }, node) {
  showDialog({
    title: `Stop ${node}?`,
    body: () => paragraph("It is cancelled, and the rest of the run goes on."),
    actions: [{ label: "Stop", look: "danger" }],
    submit: () => steer(target, "stop", { node }),
  });
}

function askToRetry({ target }) {
  showDialog({
    title: `Retry ${target.name}?`,
    body: () => paragraph("The run continues from what did not complete. What completed is kept."),
    actions: [{ label: "Retry" }],
    submit: () => steer(target, "retry"),
  });
}

function askToRerun({ target, head }) {
  const shown = Object.entries(head?.inputs ?? {}).map(([name, value]) => [
    name,
    typeof value === "string" ? value : JSON.stringify(value),
  ]);
  const input = ([name, text]) => field(name, h("textarea", { name, rows: 1 }, text));
  showDialog({
    title: `Run ${target.name} afresh?`,
    body: () => [
      paragraph("A new run starts from the beginning, with a budget of its own."),
      shown.map(input),
    ],
    actions: [{ label: "Rerun" }],
    async submit(inputs) {
      await steer(target, "rerun", shown.length > 0 ? { inputs } : {});
      setParams({ run: null, t: null });
    },
  });
}

export function askToApprove(run, node) {
  const question = () => run.query("text", { node, stream: "prompt", from: 0 });
  showDialog({
    title: `Approve ${node}?`,
    body: () => [
      h("div.question", null, markdown(question().data?.text ?? question().error?.message ?? "Loading…")),
      question().data?.to < question().data?.size &&
        paragraph("This is the start of the question. The node's Prompt has all of it."),
      field("Comment", h("input", { name: "comment", autocomplete: "off" })),
    ],
    actions: [{ label: "Approve" }, { label: "Reject", value: "reject", look: "danger" }],
    submit: ({ comment }, action) =>
      steer(run.target, "approve", { node, reject: action === "reject", comment: comment || undefined }),
  });
}

export const rerunButton = (run) =>
  button(run.head ? "Rerun" : "Run now", { symbol: "play", shortcut: "n", onclick: () => askToRerun(run) });

export function runActions(run) {
  if (!isSteerable(run)) return null;
  if (!run.head.finishedAt)
    return button("Stop", { symbol: "stop", shortcut: "s", onclick: () => askToStop(run) });
  const fellShort = run.head.phase !== "Completed" || run.head.reason === "Incomplete";
  return [
    fellShort && button("Retry", { symbol: "retry", shortcut: "r", onclick: () => askToRetry(run) }),
    rerunButton(run),
  ];
}

export function approvalBanners(run) {
  const asking = isSteerable(run) ? run.scene.cards.filter((card) => card.awaitingApproval) : [];
  // A frame waits only because a card in it does.
  const waiting = asking.filter((card) => !asking.some((inner) => inner.frame === card.id));
  const decide = (card, index) =>
    card.shape === "node"
      ? button("Review", {
          look: "primary",
          shortcut: index === 0 ? "a" : null,
          onclick: () => askToApprove(run, card.id),
        })
      : button("Open", { href: hrefWith({ card: card.id, node: null }) });
  return waiting
    .slice(0, MOST_BANNERS)
    .map((card, index) =>
      banner(
        "wait",
        h("strong", null, card.id),
        h("span", null, "waits for your approval."),
        decide(card, index),
      ),
    );
}
