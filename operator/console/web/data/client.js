// Requests to the console's API, which all carry its token.

import { redraw } from "../lib/dom.js";
import { pathOf, withQuery } from "../lib/router.js";

/** @typedef {{kind: string, namespace: string, name: string}} Target A stored object. */

const TOKEN = "agentflow.token";
const TIME_FIELD = /At$|^(at|now|start|until|lastTick|nextTick)$/;
const USERS_OWN = new Set(["record", "inputs", "labels", "missed"]);

let refusedToken = null;

export class ApiError extends Error {
  /** `status` is 0 if there was no answer. */
  constructor(status, message) {
    super(message);
    this.status = status;
    this.isRefusal = status >= 400 && status < 500 && status !== 429;
  }
}

/** Signing in to any tab signs all of them in. */
export const isSignedOut = () => [null, refusedToken].includes(localStorage.getItem(TOKEN));

export function signIn(token) {
  localStorage.setItem(TOKEN, token);
  refusedToken = null;
  redraw();
}

/** Moves the token out of the address, so that addresses can be shared. */
export function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return;
  history.replaceState(null, "", location.pathname + location.search);
  signIn(token);
}

/** @param {Target} target */
export function objectUrl({ kind, namespace, name }, part, params = {}) {
  return withQuery(`/api/v1${pathOf(kind, namespace, name)}${part ? `/${part}` : ""}`, params);
}

export async function request(url, { body, signal } = {}) {
  const token = localStorage.getItem(TOKEN);
  const headers = { Authorization: `Bearer ${token}` };
  const sending = body && { method: "POST", body: JSON.stringify(body) };
  if (sending) headers["Content-Type"] = "application/json";
  const response = await fetch(url, { headers, signal, ...sending }).catch(() => {
    throw new ApiError(0, "The console does not answer. Is its command still running?");
  });
  if (response.ok) return response;
  if (response.status === 401) refusedToken = token;
  const answer = await response.json().catch(() => ({}));
  throw new ApiError(response.status, answer.error ?? `The console answered with status ${response.status}.`);
}

export const get = async (url, signal) => parse(await (await request(url, { signal })).text());
export const post = async (url, body = {}) => (await request(url, { body })).json();

/** JSON, with the API's times as milliseconds. */
export function parse(text) {
  const answer = JSON.parse(text);
  convertTimes(answer);
  return answer;
}

function convertTimes(holder) {
  for (const [name, value] of Object.entries(holder)) {
    if (typeof value === "string" && TIME_FIELD.test(name)) holder[name] = Date.parse(value);
    else if (value && typeof value === "object" && !USERS_OWN.has(name)) convertTimes(value);
  }
}

/** Saves as bytes, so that the browser never shows it as a page of ours. */
export async function download(url, name) {
  const bytes = new Blob([await (await request(url)).blob()], { type: "application/octet-stream" });
  const link = Object.assign(document.createElement("a"), {
    href: URL.createObjectURL(bytes),
    download: name,
  });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
