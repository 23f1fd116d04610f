// An attempt's texts, read a piece at a time so that their size does not matter.

import { RangeReader } from "../data/ranges.js";
import { h } from "../lib/dom.js";
import { bytes } from "../lib/format.js";
import { button } from "../widgets/controls.js";
import { markdown } from "../widgets/markdown.js";
import { emptyState, whenLoaded } from "../widgets/notices.js";
import { Scroller } from "../widgets/scroller.js";
import { diffLines } from "./diff.js";
import { traceEvents } from "./trace.js";

/** @typedef {{run: import("../run/page.js").Run, node: string, attempt: number}} Source */

const TERMINAL_ESCAPE = /\x1b\[[0-?]*[ -/]*[@-~]/g;
/** Laying text out is what takes time, so the first piece is little more than a screenful. */
const FIRST_TEXT_BYTES = 16_384;

function Stream({ signal }) {
  let reader;
  let jumped = { times: 0 };

  async function jump(end) {
    await reader[end]();
    jumped = { times: jumped.times + 1, end };
  }

  function view({ start, label, empty, piece }) {
    if (reader.size === 0) return emptyState(reader.ended ? empty : "Nothing yet");
    const { times: key, end = start } = jumped;
    const isWhole = reader.pieces.length === 1 && reader.to - reader.from === reader.size;
    const rest = (size, ...buttons) => size > 0 && h("div.rest", null, bytes(size), buttons);
    const content = [
      rest(
        reader.from,
        " before this",
        button("Show earlier", { onclick: () => reader.earlier() }),
        button("Go to the start", { onclick: () => jump("head") }),
      ),
      reader.pieces.map((each) => h("div", { key: each.from }, piece(each, isWhole))),
      rest(
        reader.size - reader.to,
        " after this",
        button("Show more", { onclick: () => reader.later() }),
        button("Go to the end", { onclick: () => jump("tail") }),
      ),
    ];
    return h(Scroller, { key, label, content, start: reader.from, tail: end === "tail" });
  }

  return (props) => {
    reader ??= new RangeReader(props.urlOf, signal);
    reader.keepUp(props.version, props.start);
    return whenLoaded({ data: reader.pieces, error: reader.error, retry: () => reader[props.start]() }, () =>
      view(props),
    );
  };
}

function stream({ run, node, attempt }, part, params, props) {
  const urlOf = (range) => run.url(part, { node, attempt, ...params(range), ...range });
  return h(Stream, { key: urlOf({}), urlOf, version: run.scene.cursor, ...props });
}

const text = (source, name, props) =>
  stream(
    source,
    "text",
    (range) => ({ stream: name, limit: Object.keys(range).length > 0 ? null : FIRST_TEXT_BYTES }),
    { label: name, ...props },
  );

const verbatim = (piece) => h("pre.text", null, piece.text.replace(TERMINAL_ESCAPE, ""));

export const logStream = (source, name) =>
  text(source, name, { start: "tail", empty: `Nothing was written to ${name}`, piece: verbatim });

export function proseStream(source, name, isMarkdown) {
  const piece = (each, isWhole) =>
    isMarkdown && isWhole ? h("div.prose", null, markdown(each.text)) : verbatim(each);
  return text(source, name, { start: "head", empty: `There is no ${name}`, piece });
}

export const diffStream = (source) =>
  text(source, "diff", {
    start: "head",
    empty: "No diff was recorded",
    piece: (each) => diffLines(each.text),
  });

export const traceStream = (source, start = "tail") =>
  stream(source, "trace", () => ({}), {
    label: "trace",
    start,
    empty: "No trace was recorded",
    piece: (each) => traceEvents(each.events),
  });
