// The address is the state of the view: its path names the page, and its query all that is chosen there.

import { redraw } from "./dom.js";

export const segments = () => location.pathname.split("/").filter(Boolean).map(decodeSegment);
export const param = (name) => new URLSearchParams(location.search).get(name);
export const pathOf = (...parts) => `/${parts.map(encodeURIComponent).join("/")}`;

function decodeSegment(segment) {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}

/** `path` with a query of those `params` that have a value. */
export function withQuery(path, params) {
  const query = String(
    new URLSearchParams(Object.entries(params).filter(([, value]) => value != null && value !== "")),
  );
  return query ? `${path}?${query}` : path;
}

/** This address with `changes` to its query. */
export function hrefWith(changes) {
  return withQuery(location.pathname, {
    ...Object.fromEntries(new URLSearchParams(location.search)),
    ...changes,
  });
}

export function go(href) {
  if (href !== location.pathname + location.search) history.pushState(null, "", href);
  redraw();
}

/** Changes the query without a step in the history, as for each letter of a filter. */
export function setParams(changes) {
  history.replaceState(null, "", hrefWith(changes));
  redraw();
}

/** A parameter that holds a set of names. */
export const paramSet = (name) => new Set(param(name)?.split(",").filter(Boolean));

export function toggleInParam(name, member) {
  const members = paramSet(name);
  if (!members.delete(member)) members.add(member);
  setParams({ [name]: [...members].join(",") });
}

/** Follows the console's own links without loading the page again. */
export function startRouter() {
  addEventListener("popstate", redraw);
  addEventListener("click", (event) => {
    const link = event.target.closest("a[href]");
    const modified = event.metaKey || event.ctrlKey || event.shiftKey || event.altKey;
    if (!link || modified || event.defaultPrevented || link.target || link.download) return;
    event.preventDefault();
    go(link.getAttribute("href"));
  });
}
