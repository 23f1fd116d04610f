// Reads, edits, validates and saves a definition. Saving is `apply`.

import { get, objectUrl, post } from "../data/client.js";
import { h, redraw } from "../lib/dom.js";
import { plural } from "../lib/format.js";
import { range } from "../lib/numbers.js";
import { go, param } from "../lib/router.js";
import { KINDS, definitionPath, runPath } from "../lists/kinds.js";
import { button } from "../widgets/controls.js";
import { showDialog } from "../widgets/dialog.js";
import { icon } from "../widgets/icons.js";
import { toast, whenLoaded } from "../widgets/notices.js";
import { badge } from "../widgets/status.js";
import { highlighted } from "./highlight.js";

const STARTER = `apiVersion: agentflow.dev/v1alpha1
kind: Pipeline
metadata:
  name: hello
spec:
  nodes:
    - id: greet
      agent: shell
      prompt: echo hello
`;

/** What has been typed and not saved, by address, so that looking at another page loses nothing. */
const drafts = new Map();
addEventListener("beforeunload", (event) => drafts.size > 0 && event.preventDefault());

function verdictView(verdict) {
  if (!verdict)
    return h(
      "p.muted",
      null,
      "Validating checks the text and starts nothing. Saving applies it, which starts a run if its work has changed.",
    );
  const note = (tone, symbol) => (text) =>
    h(`li.tone-${tone}`, null, icon(symbol), h("span.plain", null, text));
  return [
    h("h3", null, verdict.valid ? "Valid" : plural(verdict.problems.length, "problem")),
    h(
      "ul.notes",
      null,
      verdict.problems.map(note("bad", "cross")),
      verdict.warnings.map(note("wait", "alert")),
      verdict.valid &&
        verdict.objects.map(({ kind, name }) => note("good", "check")(`${KINDS[kind] ?? kind} ${name}`)),
    ),
  ];
}

export function Editor({ signal }) {
  const address = location.pathname;
  const stored = {};
  let target, namespace, verdict;
  const text = () => drafts.get(address) ?? stored.data;

  async function load() {
    try {
      Object.assign(stored, {
        data: target ? (await get(objectUrl(target, "definition"), signal)).text : STARTER,
        error: null,
      });
    } catch (error) {
      stored.error = error;
    }
    redraw();
  }

  function edit({ target: area }) {
    if (area.value === stored.data) drafts.delete(address);
    else drafts.set(address, area.value);
    verdict = null;
  }

  async function validate() {
    const failed = (error) => ({ valid: false, problems: [error.message], warnings: [] });
    verdict = await post("/api/v1/validate", { text: text(), namespace }).catch(failed);
    redraw();
    return verdict.valid;
  }

  async function apply() {
    const { objects } = await post("/api/v1/definitions", { text: text(), namespace });
    stored.data = text();
    drafts.delete(address);
    toast(objects.map(({ name, applied }) => `${name} ${applied}`).join(", "));
    const first = objects.find(({ kind }) => kind in KINDS);
    if (first) go(first.applied === "unchanged" ? definitionPath(first) : runPath(first));
  }

  async function save() {
    if (!(await validate())) return;
    const body = () =>
      h(
        "p",
        null,
        `This applies ${verdict.objects.map(({ name }) => name).join(", ")}. What is new, or has new work, starts a run.`,
      );
    showDialog({ title: "Save and apply?", body, actions: [{ label: "Apply" }], submit: apply });
  }

  function editor() {
    const lines = text().split("\n");
    const area = {
      value: text(),
      oninput: edit,

      wrap: "off",
      spellcheck: "false",
      "aria-label": "Definition",
      "aria-keyshortcuts": "e",
    };
    return h(
      "div.split",
      null,
      h(
        "div.editor",
        null,
        h("pre.numbers", { "aria-hidden": true }, range(1, lines.length + 1).join("\n")),
        h(
          "div.sheet",
          null,
          h("pre", { "aria-hidden": true }, highlighted(lines), "\n"),
          h("textarea", area),
        ),
      ),
      h("aside.verdict.sections", { "aria-live": "polite" }, verdictView(verdict)),
    );
  }

  return (props) => {
    target = props.target;
    namespace = target?.namespace ?? param("namespace") ?? undefined;
    if (!stored.retry) (stored.retry = load)();
    document.title = `${target?.name ?? "New definition"} · agentflow`;
    const disabled = stored.data == null;
    return h(
      "div.page",
      null,
      h(
        "header.page-head",
        null,
        h("a.crumb", { href: "/definitions" }, "Definitions"),
        h("h1", null, target?.name ?? "New"),
        target && badge(KINDS[target.kind]),
        drafts.has(address) && badge("Not saved", "wait"),
        h(
          "div.actions",
          null,
          target && button("Go to its run", { look: "bare", href: runPath(target) }),
          drafts.has(address) && button("Discard", { look: "bare", onclick: () => drafts.delete(address) }),
          button("Validate", { disabled, shortcut: "Control+Enter", onclick: validate }),
          button("Save", { disabled, look: "primary", shortcut: "Control+s", onclick: save }),
        ),
      ),
      whenLoaded(stored, editor),
    );
  };
}
