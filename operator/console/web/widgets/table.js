// Rows of cells that line up in columns, whether all of them are drawn or only those in view.

import { h } from "../lib/dom.js";
import { count, plural } from "../lib/format.js";
import { hrefWith, param } from "../lib/router.js";
import { button } from "./controls.js";
import { VirtualList } from "./virtual-list.js";

/** @typedef {{title: string, width: string, cell: (item: any) => any, figure?: boolean}} Column */

/**
 * Each row is a link to `hrefOf(item)`. `item(index)` gives nothing for one that is still being fetched.
 * @param {{label: string, columns: Column[], total: number, item: (index: number) => any}} table
 */
export function table({ label, columns, total, item, hrefOf, isCurrent, rowHeight = 40 }) {
  const cells = (content) =>
    columns.map((column) => h("span", { class: { figure: column.figure } }, content(column)));
  const row = (shown) =>
    shown &&
    h(
      "a.row",
      { href: hrefOf(shown), "data-row": true, "aria-current": isCurrent?.(shown) ?? false },
      cells((column) => column.cell(shown)),
    );
  return h(
    "div.table",
    { style: { "--columns": columns.map((column) => column.width).join(" ") } },
    h(
      "div.row.heading",
      null,
      cells((column) => column.title),
    ),
    h(VirtualList, { label, total, rowHeight, row: (index) => row(item(index)) }),
  );
}

/** A name with a quieter line beneath it. */
export const twoLines = (first, second) =>
  h("span.two-lines", null, h("span", null, first), second && h("small", { title: second }, second));

/** Links to the neighbouring pages of a list that the parameter `offset` pages. */
export function offsetPager(total, size) {
  const offset = Number(param("offset"));
  return (
    total > size &&
    h(
      "div.pager",
      null,
      `${count(offset + 1)}–${count(Math.min(total, offset + size))} of ${count(total)}`,
      offset > 0 && button("Previous", { href: hrefWith({ offset: Math.max(0, offset - size) }) }),
      offset + size < total && button("Next", { href: hrefWith({ offset: offset + size }) }),
    )
  );
}

/** Which page of a run's messages or events the address names. Without either, it is the last. */
export const placeParams = () => ({ before: param("before"), after: param("after") });

/** Links to the neighbouring pages of such a log. */
export function placePager({ items, total, more }, noun) {
  const { before, after } = placeParams();
  const link = (label, place) => button(label, { href: hrefWith({ before: null, after: null, ...place }) });
  const hasOlder = items.length > 0 && (after == null ? more : after !== "0");
  const hasNewer = items.length > 0 && (after == null ? before != null : more);
  return h(
    "div.pager",
    null,
    items.length < total
      ? `${count(items.length)} of ${count(total)} ${noun}s`
      : plural(total, noun),
    hasOlder && [link("Oldest", { after: 0 }), link("Older", { before: items[0].place })],
    hasNewer && link("Newer", { after: items.at(-1).place }),
    (before ?? after) != null && link("Newest", {}),
  );
}
