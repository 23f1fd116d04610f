// What the lead was told, did and decided, round by round.

import { h } from "../lib/dom.js";
import { dotted, duration, plural, words } from "../lib/format.js";
import { hrefWith, param } from "../lib/router.js";
import { proseStream, traceStream } from "../node/streams.js";
import { roundName } from "../timeline/moment.js";
import { dropdown, segmented } from "../widgets/controls.js";
import { emptyState } from "../widgets/notices.js";
import { spendText, statusIcon } from "../widgets/status.js";
import { twoLines } from "../widgets/table.js";
import { LEAD } from "./layout.js";
import { roundStatus } from "./rounds.js";

function roundList(rounds, current) {
  const link = (round) =>
    h(
      "a",
      {
        key: round.number,
        href: hrefWith({ round: round.number, try: null }),
        "aria-current": round === current,
        "data-row": true,
      },
      statusIcon(roundStatus(round)),
      twoLines(h("strong", null, roundName(round.number)), round.decision || round.message),
    );
  return h("nav.round-list", { "aria-label": "Rounds", "data-rows": true }, rounds.map(link));
}

export function transcriptTab(run) {
  const { rounds } = run.scene;
  const round = rounds.find(({ number }) => String(number) === param("round")) ?? rounds.at(-1);
  if (!round) return emptyState("No round has begun", null, "clock");
  const attempt = round.attempts.find((number) => String(number) === param("try")) ?? round.attempts.at(-1);
  const source = { run, node: LEAD, attempt };
  const text = () =>
    param("show") === "digest"
      ? proseStream(source, "prompt", true)
      : traceStream(source, round.finishedAt ? "head" : "tail");
  const about = dotted(
    words(round.outcome),
    duration((round.finishedAt ?? run.clock.end) - round.startedAt),
    plural(round.children, "child", "children"),
    spendText(round.spend),
  );
  return h(
    "div.split",
    null,
    roundList(rounds, round),
    h(
      "div.view.transcript",
      null,
      h(
        "div.toolbar",
        null,
        segmented("Show", "show", [
          ["transcript", "Transcript"],
          ["digest", "What it was told"],
        ]),
        round.attempts.length > 1 &&
          dropdown("Attempt", "try", [
            ["", "Latest attempt"],
            ...round.attempts.map((number) => [String(number), `Attempt ${number}`]),
          ]),
        h("span.usage", null, about),
      ),
      attempt == null ? emptyState("The lead has not started this round") : text(),
    ),
  );
}
