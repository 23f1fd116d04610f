// A unified diff, coloured line by line.

import { h } from "../lib/dom.js";

const SORTS = [
  [/^(diff |index |--- (a\/|\/dev)|\+\+\+ (b\/|\/dev))/, "file"],
  [/^@@/, "hunk"],
  [/^\+/, "added"],
  [/^-/, "removed"],
];

export function diffLines(text) {
  const line = (content) =>
    h(`span.${SORTS.find(([pattern]) => pattern.test(content))?.[1] ?? "same"}`, null, content || " ");
  return h("pre.diff", null, text.replace(/\n$/, "").split("\n").map(line));
}
