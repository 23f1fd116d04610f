// One finding: its report, its verdicts and its artifacts.

import { download, request } from "../data/client.js";
import { h, redraw } from "../lib/dom.js";
import { bytes, dotted, words } from "../lib/format.js";
import { diffLines } from "../node/diff.js";
import { button, facts, iconButton } from "../widgets/controls.js";
import { icon } from "../widgets/icons.js";
import { markdown } from "../widgets/markdown.js";
import { toast, whenLoaded } from "../widgets/notices.js";
import { panel, panelHref } from "../widgets/panel.js";
import { severityBadge, verdictPill } from "./labels.js";

const MOST_SHOWN_BYTES = 262_144;
const MOST_DEPTH = 6;
/** The parts of a full report that are read first. The others follow as they were filed. */
const LEADING = [
  "description",
  "impact",
  "root_cause",
  "attack_vector",
  "replication_steps",
  "remediation",
  "recommended_patch",
];
const CODE = new Set(["excerpt", "code", "code_excerpt"]);

const TITLES = new Map([
  ["cwe", "CWE"],
  ["cvss_v3", "CVSS v3"],
  ["ci_cd_detection", "Detection in CI"],
]);

const titleOf = (name) => TITLES.get(name) ?? words(name);
const section = (title, content) => content && [h("h3", null, title), content];
const unitLink = ({ unit }) => h("a", { href: panelHref({ node: unit }) }, unit);

/** A report is whatever JSON its filer gave. */
function reportValue(value, name, depth = 0) {
  if (value == null || value.length === 0) return null;
  if (typeof value === "string" && /^(@@ |--- |diff )/.test(value)) return diffLines(value);
  if (typeof value !== "object")
    return CODE.has(name) ? h("pre.code", null, String(value)) : markdown(String(value));
  if (depth >= MOST_DEPTH) return h("pre.code", null, JSON.stringify(value));
  if (name === "lines" && Array.isArray(value)) return [...new Set(value)].join("–");
  if (Array.isArray(value) && value.length === 1) return reportValue(value[0], name, depth + 1);
  if (Array.isArray(value))
    return h(
      "ol",
      null,
      value.map((item) => h("li", null, reportValue(item, name, depth + 1))),
    );
  const entry = ([key, part]) => [
    h("dt", null, titleOf(key)),
    h("dd", null, reportValue(part, key, depth + 1)),
  ];
  return h("dl.record", null, Object.entries(value).map(entry));
}

function report({ report: full, evidence }) {
  if (!full)
    return [
      ["Rationale", "rationale"],
      ["Code", "code_excerpt"],
      ["References", "references"],
    ].map(([title, name]) => section(title, reportValue(evidence?.[name], name)));
  const names = new Set(
    [...LEADING, ...Object.keys(full)].filter((name) => !["title", "artifacts"].includes(name)),
  );
  return [...names].map((name) => section(titleOf(name), reportValue(full[name], name)));
}

/** Whatever its name says, an artifact is shown as text or saved as bytes. */
function Artifact() {
  let text;
  const complain = (error) => toast(error.message, "bad");
  return ({ url, artifact: { path, bytes: size, stored, sha256 } }) => {
    async function toggle() {
      text = text == null ? await (await request(url)).text() : null;
      redraw();
    }
    return h(
      "li",
      null,
      h(
        "div.line",
        null,
        icon("file"),
        h("span.name", { title: `SHA-256 ${sha256}` }, path),
        h("span.usage", null, dotted(bytes(size), !stored && "too large to keep")),
        stored &&
          size <= MOST_SHOWN_BYTES &&
          button(text == null ? "Show" : "Hide", { look: "bare", onclick: () => toggle().catch(complain) }),
        stored &&
          iconButton("download", `Download ${path}`, {
            onclick: () => download(url, path.split("/").at(-1)).catch(complain),
          }),
      ),
      text != null && h("pre.code", null, text),
    );
  };
}

function dossier(run, { finding, record }) {
  const { verdicts = [], duplicates = [] } = record;
  const artifacts = [record, ...duplicates].flatMap((filing) => filing.artifacts ?? []);
  const entries = (items, view) => items.length > 0 && h("ul.entries", null, items.map(view));
  const verdict = ({ status, notes, by }) =>
    h(
      "li",
      null,
      h("div.line", null, verdictPill(status), unitLink(by), h("span.usage", null, by.model)),
      notes && markdown(notes),
    );
  return [
    facts([
      ["Severity", severityBadge(finding.severity)],
      ["Verdict", verdictPill(finding.verdict)],
      ["Class", finding.classifications.join(", ")],
      ["Filed by", unitLink({ unit: finding.by })],
      ["Tags", finding.tags.join(", ")],
    ]),
    h(
      "div.scroller.sections",
      { tabindex: 0 },
      section("Dismissal", reportValue(record.dismissal)),
      section("Verdicts", entries(verdicts, verdict)),
      section(
        "Artifacts",
        entries(artifacts, (artifact) =>
          h(Artifact, { artifact, url: run.url("artifact", { sha256: artifact.sha256 }) }),
        ),
      ),
      report(record),
      section(
        "Also filed as",
        entries(duplicates, (filing) => h("li", null, unitLink(filing.declared_by), ": ", filing.summary)),
      ),
    ),
  ];
}

export function findingPanel(run, fingerprint) {
  const answer = run.query("finding", { fingerprint });
  const finding = answer.data?.finding;
  const heading = {
    key: fingerprint,
    title: finding?.summary ?? "Finding",
    detail: dotted(finding?.id, finding?.location),
  };
  return panel(
    heading,
    whenLoaded(answer, (data) => dossier(run, data)),
  );
}
