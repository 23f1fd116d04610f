// One node: its prompt, output, trace, logs, diff, attempts and cost.

import { h } from "../lib/dom.js";
import {
  UNKNOWN,
  compact,
  count,
  dateTime,
  dollars,
  dotted,
  duration,
  plural,
  timeOfDay,
  words,
} from "../lib/format.js";
import { hrefWith, param } from "../lib/router.js";
import { askToApprove, askToStopNode, isSteerable } from "../run/actions.js";
import { presentStatus, roundName, timeAtWork } from "../timeline/moment.js";
import { button, dropdown, facts, iconButton, segmented, tabs } from "../widgets/controls.js";
import { banner, emptyState, whenLoaded } from "../widgets/notices.js";
import { panel, panelHref } from "../widgets/panel.js";
import { spendText, statusIcon, statusPill } from "../widgets/status.js";
import { diffStream, logStream, proseStream, traceStream } from "./streams.js";

const PANES = ["output", "prompt", "trace", "logs", "diff", "attempts"];

function attemptsPane({ card, attempts, models, dependsOn }) {
  const entry = (attempt) =>
    h(
      "li",
      null,
      h(
        "div.line",
        null,
        statusIcon(attempt.status),
        h("a", { href: hrefWith({ attempt: attempt.number, pane: "logs" }) }, `Attempt ${attempt.number}`),
        h("span.muted", { title: dateTime(attempt.startedAt) }, timeOfDay(attempt.startedAt)),
        h(
          "span.usage",
          null,
          dotted(
            attempt.cached && "from the cache",
            attempt.exitCode != null && `exit ${attempt.exitCode}`,
            spendText(attempt.spend),
            attempt.finishedAt && duration(attempt.finishedAt - attempt.startedAt),
          ),
        ),
      ),
      (attempt.reason ?? attempt.message) &&
        h("p.plain.muted", null, dotted(words(attempt.reason), attempt.message)),
    );
  const cost = ({ model, calls, spend }) =>
    h("li.line", null, model, h("span.usage", null, dotted(plural(calls, "call"), spendText(spend))));
  const section = (title, content) => [h("h3", null, title), content];
  return h(
    "div.scroller.sections",
    { tabindex: 0 },
    section(
      "Attempts",
      attempts.length > 0
        ? h("ul.entries", null, attempts.toReversed().map(entry))
        : h("p.muted", null, "None has started."),
    ),
    models.length > 0 && section("Cost by model", h("ul.entries", null, models.map(cost))),
    dependsOn.length > 0 &&
      section(
        "Depends on",
        h(
          "p.chips",
          null,
          dependsOn.map((node) => h("a.badge.tone-idle", { href: panelHref({ node }) }, node)),
        ),
      ),

    card.child &&
      section(
        "Dispatch",
        facts([
          ["By", card.child.parent],
          ["In", roundName(card.child.round)],
          ["Sent", count(card.child.sent)],
          ["Received", count(card.child.received)],
        ]),
      ),
  );
}

/** The one that is likelier to matter comes first. */
const logsOf = ({ status, bytes }) =>
  status === "failed" && bytes.stderr > 0 ? ["stderr", "stdout"] : ["stdout", "stderr"];

function streamPane(run, pane, node, attempt) {
  const source = { run, node: node.card.id, attempt: attempt.number };
  if (pane === "trace") return traceStream(source);
  if (pane === "diff") return diffStream(source);
  if (pane === "logs")
    return logStream(source, logsOf(attempt).find((name) => name === param("stream")) ?? logsOf(attempt)[0]);
  return proseStream(source, pane, node.hasTrace && param("stream") !== "raw");
}

function paneTools(pane, node, attempt) {
  const numbers = node.attempts.map(({ number }) => [String(number), `Attempt ${number}`]);
  const tools = [
    pane === "logs" &&
      segmented(
        "Stream",
        "stream",
        logsOf(attempt).map((name) => [name, name]),
      ),
    ["output", "prompt"].includes(pane) &&
      node.hasTrace &&
      segmented("Form", "stream", [
        ["formatted", "Formatted"],
        ["raw", "Raw"],
      ]),
    pane !== "attempts" &&
      numbers.length > 1 &&
      dropdown("Attempt", "attempt", [["", "Latest attempt"], ...numbers]),
  ];
  return tools.some(Boolean) && h("div.toolbar", null, tools);
}

function details(run, node) {
  const { card } = node;
  const attempt =
    node.attempts.find(({ number }) => String(number) === param("attempt")) ?? node.attempts.at(-1);
  const offered = PANES.filter((pane) => pane !== "trace" || node.hasTrace);
  const fitting = !attempt
    ? "attempts"
    : card.awaitingApproval
      ? "prompt"
      : attempt.status === "completed"
        ? "output"
        : node.hasTrace
          ? "trace"
          : "logs";
  const pane = offered.includes(param("pane")) ? param("pane") : fitting;
  const links = offered.map((id) => ({
    id,
    label: words(id),
    href: hrefWith({ pane: id, stream: null }),
    total: id === "attempts" && node.attempts.length,
  }));
  return [
    facts([
      ["Status", statusPill(presentStatus(card))],
      ["Time", card.startedAt ? duration(timeAtWork(card, run.clock.present)) : UNKNOWN],
      ["Tokens", compact(card.spend?.tokens)],
      ["Cost", dollars(card.spend?.usd)],
    ]),
    attempt?.message &&
      banner(
        attempt.status === "failed" ? "bad" : "wait",
        h("span", { title: attempt.message }, attempt.message),
      ),
    tabs("Parts of this node", links, pane),
    attempt && paneTools(pane, node, attempt),
    pane === "attempts"
      ? attemptsPane(node)
      : attempt
        ? streamPane(run, pane, node, attempt)
        : emptyState("This node has not started"),
  ];
}

function actions(run, card) {
  if (!card || !isSteerable(run)) return null;
  if (card.awaitingApproval)
    return button("Review", { look: "primary", onclick: () => askToApprove(run, card.id) });
  const canStop = card.status === "running" && !(card.id === "lead" && run.target.kind === "agentiflows");
  return canStop && button("Stop node", { symbol: "stop", onclick: () => askToStopNode(run, card.id) });
}

export function nodePanel(run, id) {
  const node = run.query("node", { node: id });
  const card = node.data?.card;
  const heading = {
    title: id,
    lead:
      param("card") && iconButton("left", "Back to the list", { href: panelHref({ card: param("card") }) }),
    detail: dotted(card?.child?.name, card?.agent, card?.model),
    actions: actions(run, card),
  };
  return panel(
    heading,
    whenLoaded(node, (data) => details(run, data)),
  );
}
