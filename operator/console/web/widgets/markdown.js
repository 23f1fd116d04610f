// Markdown, from the tree that the server parses it into. Only these tags are ever made, and no image is loaded.

import { post } from "../data/client.js";
import { h, redraw } from "../lib/dom.js";

const TAGS = new Set(
  "p h1 h2 h3 h4 h5 h6 ul ol li pre code em strong del blockquote table thead tr th td hr br".split(" "),
);
const WEB_ADDRESS = /^https?:\/\//i;
const [MOST_KEPT, MOST_IN_A_BATCH, MOST_CHARACTERS, MOST_DEPTH] = [2000, 50, 100_000, 40];

/** By text. Null while it is being parsed, and if that failed. */
const trees = new Map();
const unparsed = [];

/** Shows `text` as it is until its tree has come. */
export function markdown(text) {
  if (!trees.has(text) && text.length <= MOST_CHARACTERS) {
    if (trees.size >= MOST_KEPT) trees.delete(trees.keys().next().value);
    trees.set(text, null);
    if (unparsed.push(text) === 1) queueMicrotask(parseAll);
  }
  const tree = trees.get(text);
  return tree
    ? h(
        "div.markdown",
        null,
        tree.map((node) => build(node, 0)),
      )
    : h("div.plain", null, text);
}

function parseAll() {
  while (unparsed.length > 0) {
    const texts = unparsed.splice(0, MOST_IN_A_BATCH);
    const keep = (answer) => texts.forEach((text, index) => trees.set(text, answer.trees[index]));
    post("/api/v1/markdown", { texts }).then(keep).then(redraw, redraw);
  }
}

function build(node, depth) {
  if (typeof node === "string") return node;
  const children = depth < MOST_DEPTH ? (node.children ?? []).map((child) => build(child, depth + 1)) : "…";
  if (node.tag === "a" && WEB_ADDRESS.test(node.href)) {
    return h(
      "a",
      { href: node.href, title: node.href, target: "_blank", rel: "noopener noreferrer" },
      children,
    );
  }
  return h(TAGS.has(node.tag) ? node.tag : "span", { start: node.start }, children);
}
