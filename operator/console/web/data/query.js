// Lets a view name what it needs while it is drawn, and draws it again when that has come.

import { redraw } from "../lib/dom.js";
import { get } from "./client.js";

const MOST_KEPT = 200;
const RETRY_MS = 3000;
const PAGE = 100;

/** The most recently used come last. */
const entries = new Map();

/**
 * Fetches `url` again whenever `version` changes, one request at a time. Until then its last `data` stays.
 * Addresses that share a `slot` also stand in for each other.
 * @returns {{data?: any, error?: Error, retry: () => void}}
 */
export function query(url, version, slot = url) {
  const entry = entries.get(slot) ?? { retry: () => (entry.asked = null) };
  entries.delete(slot);
  entries.set(slot, entry);
  if (entries.size > MOST_KEPT) entries.delete(entries.keys().next().value);

  const wanted = `${url} ${version}`;
  if (!entry.busy && (entry.asked !== wanted || Date.now() > entry.retryAt)) {
    entry.asked = wanted;
    load(entry, url);
  }
  return entry;
}

export const forgetQueries = () => entries.clear();

async function load(entry, url) {
  Object.assign(entry, { busy: true, retryAt: Infinity });
  try {
    Object.assign(entry, { data: await get(url), error: null });
  } catch (error) {
    entry.error = error;
    if (!error.isRefusal) entry.retryAt = Date.now() + RETRY_MS;
  }
  entry.busy = false;
  redraw();
}

/** A long list, of which `item(index)` fetches only the page that holds it. `first` is the query of its first page. */
export function pagedQuery(urlOf, version) {
  const page = (index) => query(urlOf({ offset: index - (index % PAGE), limit: PAGE }), version);
  return { first: page(0), item: (index) => page(index).data?.items[index % PAGE] };
}
