// When a save meets an edit that was made outside the Studio.

import { button, h, table } from "./dom.js";
import { same } from "./json.js";

const PARTS = ["record", "files"];
const keysOf = (...objects) => [...new Set(objects.flatMap(Object.keys))];

/** `theirs`, with each field and file that `mine` changed. */
function rebased(base, mine, theirs) {
  function merged(part) {
    const pick = (key) => (same(base[part][key], mine[part][key]) ? theirs : mine)[part][key];
    const members = keysOf(theirs[part], mine[part]).map((key) => [key, pick(key)]);
    return Object.fromEntries(members.filter(([, value]) => value !== undefined));
  }
  return { record: merged("record"), files: merged("files") };
}

const shown = (value) =>
  h("pre", {}, typeof value === "string" ? value : (JSON.stringify(value) ?? "(absent)"));

/** `reopen` takes what is on disk, and optionally unsaved work on top of it. */
export function conflictNotice(base, mine, theirs, reopen) {
  const rows = PARTS.flatMap((part) =>
    keysOf(base[part], theirs[part])
      .filter((key) => !same(base[part][key], theirs[part][key]))
      .map((key) => [key, shown(theirs[part][key]), shown(mine[part][key])]),
  );
  return h(
    "div",
    { class: "notice warn stack", role: "alert" },
    h("p", {}, `Not saved: ${theirs.file} or its code changed outside the Studio.`),
    rows.length && table(["Changed", "On disk", "Here"], rows),
    h(
      "div",
      { class: "cluster" },
      button("Put my changes on top", () => reopen(theirs, rebased(base, mine, theirs))),
      button("Discard my changes", () => reopen(theirs)),
    ),
  );
}
