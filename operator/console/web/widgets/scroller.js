// A scrolling area that stays at its end while the reader is there, and keeps their place when more comes above.

import { h } from "../lib/dom.js";

/** Props: `content`, `label`, `tail` to start at the end, and `start`, a number that falls when content is put before. */
export function Scroller() {
  let following, lastStart, lastHeight;

  function drawn(node, { tail, start }) {
    following ??= tail;
    if (start < lastStart) node.scrollTop += node.scrollHeight - lastHeight;
    else if (following && node.scrollHeight !== lastHeight) node.scrollTop = node.scrollHeight;
    [lastStart, lastHeight] = [start, node.scrollHeight];
  }

  return (props) => {
    const onscroll = ({ target }) =>
      (following = props.tail && target.scrollTop + target.clientHeight >= target.scrollHeight - 8);
    const access = { tabindex: 0, role: "region", "aria-label": props.label };
    return h("div.scroller", { ...access, onscroll, drawn: (node) => drawn(node, props) }, props.content);
  };
}
