// Keeps an object and one of its runs up to date, over one stream at a time.

import { redraw } from "../lib/dom.js";
import { get, objectUrl } from "./client.js";
import { follow, followObjects } from "./stream.js";

const NO_RUN_YET = 409;

/**
 * Follows the run numbered `pinned`, or else the latest. While that is at work its own stream is read. Otherwise the
 * object is watched, so that a retry or a new run shows wherever it was asked for.
 * @returns {{object?: object, scene?: object, error?: Error, hasNoRun?: boolean}} Changes as updates come.
 */
export function watchRun(target, pinned, signal) {
  const watch = {};
  const standing = (object) => JSON.stringify(object?.status);

  async function readObject() {
    watch.object = await get(objectUrl(target), signal);
    redraw();
  }

  async function followRun() {
    const urlOf = () => objectUrl(target, "stream", { run: pinned, after: watch.scene?.cursor });
    try {
      await follow(urlOf, signal, (name, update) => {
        if (name === "scene") watch.scene = merge(watch.scene, update);
        return name === "end";
      });
    } catch (error) {
      if (error.status !== NO_RUN_YET) throw error;
      Object.assign(watch, { scene: undefined, hasNoRun: true });
    }
  }

  async function objectChange() {
    const { kind, namespace, name } = target;
    let isGone = false;
    await followObjects({ kind, namespace, search: name }, signal, ({ items }) => {
      const object = items.find((item) => item.name === name);
      const changed = watch.listed ? standing(object) !== standing(watch.listed) : object && isNews(object);
      isGone = !object && changed;
      watch.listed = object;
      watch.object = object ?? watch.object;
      return changed;
    });
    if (isGone) await readObject();
  }

  /** Whether the first sight of the object tells of more than the scene does. */
  function isNews({ status }) {
    return status.run !== watch.scene?.head.id || status.phase !== watch.scene?.head.phase;
  }

  async function keepWatching() {
    // Its refusals are also the stream's, and the list makes up for any other failure.
    readObject().catch(() => {});
    while (!signal.aborted) {
      await followRun();
      await objectChange();
    }
  }

  keepWatching().catch((error) => {
    watch.error = error;
    redraw();
  });
  return watch;
}

/** Later updates hold only the cards that have changed. */
function merge(scene, update) {
  const byId = new Map(update.full ? [] : scene?.byId);
  for (const card of update.cards) byId.set(card.id, card);
  return { ...update, byId, cards: [...byId.values()], receivedAt: performance.now() };
}
