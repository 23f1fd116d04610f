// Server-sent events that pick up again after a dropped connection. `EventSource` cannot send the token.

import { redraw } from "../lib/dom.js";
import { withQuery } from "../lib/router.js";
import { ApiError, parse, request } from "./client.js";

const [FIRST_PAUSE_MS, LONGEST_PAUSE_MS] = [250, 5000];

/** Why each stream that is down is so. */
const outages = new Map();

export const outage = () => outages.values().next().value;

/**
 * Gives `receive` each event's name and data, until it returns true or `signal` aborts. `urlOf` is asked anew for each
 * connection. Throws if the API refuses. A hidden tab holds no connection, as a browser has only six for all its tabs.
 */
export async function follow(urlOf, signal, receive) {
  const self = Symbol();
  let pause = FIRST_PAUSE_MS;
  try {
    while (!signal.aborted) {
      if (document.hidden) await visibilityChange(signal);
      const connection = new AbortController();
      const open = AbortSignal.any([signal, connection.signal]);
      visibilityChange(open).then(() => connection.abort());
      try {
        for await (const { name, data } of events(urlOf(), open)) {
          outages.delete(self);
          pause = FIRST_PAUSE_MS;
          redraw();
          if (receive(name, data)) return;
        }
        throw new ApiError(0, "The connection was closed.");
      } catch (error) {
        if (open.aborted) continue;
        if (error.isRefusal) throw error;
        outages.set(self, error instanceof ApiError ? error.message : "The connection was lost.");
        redraw();
        await new Promise((resolve) => setTimeout(resolve, pause));
        pause = Math.min(pause * 2, LONGEST_PAUSE_MS);
      } finally {
        connection.abort();
      }
    }
  } finally {
    outages.delete(self);
    redraw();
  }
}

/** Follows the list of objects that `filters` choose. */
export const followObjects = (filters, signal, receive) =>
  follow(
    () => withQuery("/api/v1/objects/stream", filters),
    signal,
    (_, list) => receive(list),
  );

function visibilityChange(signal) {
  return new Promise((resolve) =>
    document.addEventListener("visibilitychange", resolve, { once: true, signal }),
  );
}

async function* events(url, signal) {
  const reader = (await request(url, { signal })).body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const blocks = (rest + read.value).split("\n\n");
    rest = blocks.pop();
    for (const block of blocks) {
      const field = (name) =>
        block
          .split("\n")
          .find((line) => line.startsWith(`${name}:`))
          ?.slice(name.length + 1)
          .trim();
      const name = field("event");
      const data = parse(field("data") || "{}");
      if (name === "error") throw new ApiError(502, data.error);
      if (name) yield { name, data };
    }
  }
}
