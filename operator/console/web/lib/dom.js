// Describes a page as a tree, and makes the document match it. Text only ever becomes text nodes.

/**
 * @typedef {{signal: AbortSignal}} Life Aborted when the component leaves the page.
 * @typedef {(life: Life) => (props: any) => View} Component Runs once, and returns what runs at each redraw.
 * @typedef {{type: string | Component, props: object, children: View[], text?: string, node?: Node}} View
 */

const SVG = "http://www.w3.org/2000/svg";
const TEXT = "#text";
const PROPERTIES = new Set(["value", "checked"]);
const NOT_ATTRIBUTES = new Set(["key", "mounted", "drawn"]);

let draw = () => {};
let frame = 0;
let hooks = [];

/**
 * `type` is a component, or a tag with classes such as `div.card`. Besides attributes, `props` takes `on…` handlers,
 * `style` and `class` as objects, a `key`, and the hooks `mounted` and `drawn`, which are given the element.
 * @returns {View}
 */
export function h(type, props, ...children) {
  if (typeof type !== "string") return { type, props: props ?? {}, children: [] };
  const [tag, ...classes] = type.split(".");
  for (const [name, applies] of Object.entries(props?.class ?? {})) if (applies) classes.push(name);
  return {
    type: tag,
    props: { ...props, class: classes.join(" ") || null },
    children: children.flat(Infinity).map(toView),
  };
}

/** What is left out keeps its place as empty text, so that its neighbours keep their elements. */
function toView(child) {
  if (child?.type) return child;
  return { type: TEXT, props: {}, children: [], text: child == null || child === false ? "" : String(child) };
}

/** Keeps `container` showing `view()`. */
export function mount(container, view) {
  let shown = [];
  draw = () => {
    frame = 0;
    const next = [view()];
    patchChildren(container, shown, next);
    shown = next;
    for (const hook of hooks.splice(0)) hook();
  };
  draw();
}

/** Draws the page again before the next frame. Event handlers need not call it. */
export function redraw() {
  frame ||= requestAnimationFrame(draw);
}

const nodeOf = (view) => (view.instance ? nodeOf(view.instance.shown) : view.node);
const isSame = (old, view) => old?.type === view.type && old.props.key === view.props.key;

function patchChildren(parent, before, after) {
  const keyed = new Map(before.filter((old) => old.props.key != null).map((old) => [old.props.key, old]));
  const unkeyed = before.filter((old) => old.props.key == null).values();
  const unused = new Set(before);
  const pairs = after.map((view) => {
    const old = view.props.key == null ? unkeyed.next().value : keyed.get(view.props.key);
    return [isSame(old, view) && unused.delete(old) ? old : null, view];
  });
  for (const old of unused) remove(old);
  let place = parent.firstChild;
  for (const [old, view] of pairs) {
    if (old && nodeOf(old) === place) place = place.nextSibling;
    patch(parent, old, view);
    const node = nodeOf(view);
    if (node.parentNode !== parent || node.nextSibling !== place) parent.insertBefore(node, place);
  }
}

function patch(parent, old, view) {
  if (view.type === TEXT) {
    view.node = old?.node ?? document.createTextNode(view.text);
    if (old && old.text !== view.text) view.node.data = view.text;
  } else if (typeof view.type === "string") {
    patchElement(parent, old, view);
  } else {
    patchComponent(parent, old, view);
  }
}

function patchElement(parent, old, view) {
  const isSvg = view.type === "svg" || parent.namespaceURI === SVG;
  const node =
    old?.node ?? (isSvg ? document.createElementNS(SVG, view.type) : document.createElement(view.type));
  view.node = node;
  patchChildren(node, old?.children ?? [], view.children);
  const before = old?.props ?? {};
  for (const name of Object.keys({ ...before, ...view.props }))
    setProp(node, name, before[name], view.props[name]);
  if (!old && view.props.mounted) hooks.push(() => view.props.mounted(node));
  if (view.props.drawn) hooks.push(() => view.props.drawn(node));
}

function patchComponent(parent, old, view) {
  let instance = old?.instance;
  if (!instance) {
    const life = new AbortController();
    instance = { life, render: view.type({ signal: life.signal }), shown: null };
  }
  const next = toView(attempt(instance.render, view.props));
  const reused = isSame(instance.shown, next);
  if (instance.shown && !reused) remove(instance.shown);
  patch(parent, reused ? instance.shown : null, next);
  instance.shown = next;
  view.instance = instance;
}

/** A component that throws says so in its place, and the rest of the page goes on. */
function attempt(render, props) {
  try {
    return render(props);
  } catch (error) {
    reportError(error);
    return h(
      "div.notice",
      { role: "alert" },
      h("h3", null, "This could not be drawn"),
      h("p", null, String(error)),
    );
  }
}

function setProp(node, name, before, value) {
  if (PROPERTIES.has(name)) {
    if (value != null && node[name] !== value) node[name] = value;
  } else if (before === value || NOT_ATTRIBUTES.has(name)) {
    return;
  } else if (name === "style") {
    setStyle(node, before ?? {}, value ?? {});
  } else if (name.startsWith("on")) {
    listen(node, name.slice(2), value);
  } else if (value == null || (value === false && !name.startsWith("aria-"))) {
    node.removeAttribute(name);
  } else {
    node.setAttribute(name, value);
  }
}

/** Numbers are pixels. The content security policy allows styles only through the object model. */
function setStyle(node, before, after) {
  for (const name of Object.keys({ ...before, ...after })) {
    const value = after[name];
    if (value !== before[name])
      node.style.setProperty(name, typeof value === "number" ? `${value}px` : (value ?? ""));
  }
}

function listen(node, event, handler) {
  node.handlers ??= {};
  if (!(event in node.handlers)) node.addEventListener(event, dispatch);
  node.handlers[event] = handler;
}

function dispatch(event) {
  event.currentTarget.handlers[event.type]?.(event);
  redraw();
}

function remove(view) {
  const node = nodeOf(view);
  retire(view);
  node.remove();
}

function retire(view) {
  view.instance?.life.abort();
  for (const child of view.instance ? [view.instance.shown] : view.children) retire(child);
}

/** Remembers `compute`'s last result, for as long as it is given the same arguments. */
export function memo(compute) {
  let last;
  return (...given) => {
    if (!last || given.some((value, index) => value !== last.given[index]))
      last = { given, result: compute(...given) };
    return last.result;
  };
}
