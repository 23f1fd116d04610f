// How severities and verdicts look.

import { h } from "../lib/dom.js";
import { words } from "../lib/format.js";
import { icon } from "../widgets/icons.js";
import { badge } from "../widgets/status.js";

export const SEVERITIES = ["critical", "high", "medium", "low", "info"];
const VERDICTS = {
  confirmed: ["good", "check"],
  disputed: ["idle", "cross"],
  inconclusive: ["wait", "minus"],
};

export const severityBadge = (severity) => badge(words(severity), severity);

export function verdictPill(verdict) {
  if (!verdict) return h("span.faint", null, "No verdict");
  const [tone, symbol] = VERDICTS[verdict];
  return h(`span.pill.tone-${tone}`, null, icon(symbol), words(verdict));
}
