// Tints what looks like a key or a comment in YAML. It is only a reading aid: the server does the parsing.

import { h } from "../lib/dom.js";

const KEY = /^([\s-]*)([\w./-]+:)(\s.*)?$/;
const COMMENT = /^\s*#/;
const MOST_LINES = 2000;

function tinted(line) {
  const [, indent, key, rest] = KEY.exec(line) ?? [];
  if (key) return [indent, h("span.key", null, key), rest, "\n"];
  return [COMMENT.test(line) ? h("span.faint", null, line) : line, "\n"];
}

export const highlighted = (lines) =>
  lines.length > MOST_LINES ? `${lines.join("\n")}\n` : lines.map(tinted);
