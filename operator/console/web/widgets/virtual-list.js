// A list of any length, of which only the rows in view are in the document.

import { h } from "../lib/dom.js";
import { range } from "../lib/numbers.js";
import { measured } from "./size.js";

const SPARE_ROWS = 6;

/**
 * Props: `total`, `rowHeight`, `label`, and `row(index)`, which gives nothing for a row that is still being fetched.
 * With `tail`, the list starts at its end and follows it.
 */
export function VirtualList(life) {
  const size = measured(life);
  let atEnd = true;
  let top = 0;

  function onscroll({ target }) {
    top = target.scrollTop;
    atEnd = top + target.clientHeight >= target.scrollHeight - 4;
  }

  function position(node, { tail }) {
    if (tail && atEnd) node.scrollTop = node.scrollHeight;
  }

  return (props) => {
    const { total, rowHeight, row, label, tail } = props;
    const lowest = Math.max(0, total * rowHeight - size.height);
    const offset = tail && atEnd ? lowest : Math.min(top, lowest);
    const first = Math.max(0, Math.floor(offset / rowHeight) - SPARE_ROWS);
    const end = size.height ? Math.min(total, Math.ceil((offset + size.height) / rowHeight) + SPARE_ROWS) : 0;
    const slot = (index) =>
      h(
        "div.slot",
        { key: index, role: "listitem", style: { top: index * rowHeight, height: rowHeight } },
        row(index) ?? h("div.placeholder"),
      );
    return h(
      "div.virtual",
      { "data-rows": true, mounted: size.track, drawn: (node) => position(node, props), onscroll },
      h(
        "div",
        { role: "list", "aria-label": label, style: { height: total * rowHeight } },
        range(first, end).map(slot),
      ),
    );
  };
}
