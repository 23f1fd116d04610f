// The panel beside a run's tabs shows what the address has chosen.

import { findingPanel } from "../evidence/finding.js";
import { h } from "../lib/dom.js";
import { param } from "../lib/router.js";
import { membersPanel } from "../node/members.js";
import { nodePanel } from "../node/panel.js";
import { whenLoaded } from "../widgets/notices.js";
import { panel } from "../widgets/panel.js";

function generatedPanel(run, file) {
  const text = ({ text }) => h("div.scroller", { tabindex: 0 }, h("pre.text", null, text));
  return panel(
    { title: file, detail: "A workflow that an agent wrote" },
    whenLoaded(run.query("generated", { file }), text),
  );
}

/** By the parameter that opens each. The first that is there wins. */
const PANELS = {
  node: (run, id) => (run.scene.byId.get(id)?.shape === "workflow" ? membersPanel : nodePanel)(run, id),
  card: membersPanel,
  finding: findingPanel,
  generated: generatedPanel,
};

export function sidePanel(run) {
  const name = Object.keys(PANELS).find(param);
  return name && PANELS[name](run, param(name));
}
