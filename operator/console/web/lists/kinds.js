// The kinds of stored object, and their addresses.

import { pathOf } from "../lib/router.js";

export const KINDS = { pipelines: "Pipeline", agentiflows: "Agentiflow", units: "Unit" };

export const runPath = ({ kind, namespace, name }, ...tab) => pathOf(kind, namespace, name, ...tab);
export const definitionPath = ({ kind, namespace, name }) => pathOf("definitions", kind, namespace, name);
