// Chooses the page that the address names.

import { isSignedOut, takeToken } from "./data/client.js";
import { forgetQueries, query } from "./data/query.js";
import { Editor } from "./editor/editor.js";
import { h, mount, redraw } from "./lib/dom.js";
import { segments, startRouter } from "./lib/router.js";
import { startShortcuts } from "./lib/shortcuts.js";
import { KINDS } from "./lists/kinds.js";
import { ObjectList } from "./lists/objects.js";
import { RunPage } from "./run/page.js";
import { connectionNotice, sidebar } from "./shell/sidebar.js";
import { SignIn } from "./shell/sign-in.js";
import { applyTheme } from "./shell/theme.js";
import { dialogLayer } from "./widgets/dialog.js";
import { emptyState, toastStack, whenLoaded } from "./widgets/notices.js";

function page(info) {
  const [section = "runs", ...rest] = segments();
  const isList =
    rest.length === 0 && (Object.hasOwn(KINDS, section) || ["runs", "definitions"].includes(section));
  if (isList) return h(ObjectList, { key: section, section, info });
  if (section === "definitions" && rest.join() === "new") return h(Editor, { key: "new", info });

  const [kind, namespace, name, tab] = section === "definitions" ? rest : [section, ...rest];
  if (!Object.hasOwn(KINDS, kind) || !name)
    return emptyState("No such page", "Nothing has this address.", "search");
  const props = { key: [kind, namespace, name].join("/"), target: { kind, namespace, name }, tab, info };
  return h(section === "definitions" ? Editor : RunPage, props);
}

function view() {
  if (isSignedOut()) {
    forgetQueries();
    return h(SignIn);
  }
  const info = query("/api/v1/info");
  return h(
    "div.shell",
    null,
    sidebar(info.data),
    h("main", null, whenLoaded(info, page)),
    connectionNotice(),
    toastStack(),
    dialogLayer(),
  );
}

takeToken();
applyTheme();
startRouter();
startShortcuts();
mount(document.getElementById("console"), view);
addEventListener("hashchange", takeToken);
// Elapsed times go on between updates.
setInterval(redraw, 1000);
