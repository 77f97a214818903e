// When a save meets an edit that was made outside the Studio.

import { button, h, table } from "./dom.js";
import { same } from "./json.js";
import { suffixOf } from "./sources.js";

const PARTS = ["record", "files"];
const keysOf = (...objects) => [...new Set(objects.flatMap(Object.keys))];

/** The versions, with each file that `changed` renamed since `base` under its new name. */
function followingRenames(base, changed, versions) {
  const only = (one, other) => Object.keys(one.files).filter((name) => !(name in other.files));
  const added = only(changed, base);
  const renames = new Map();
  for (const name of only(base, changed)) {
    const at = added.findIndex((each) => suffixOf(each) === suffixOf(name));
    if (at >= 0) renames.set(name, added.splice(at, 1)[0]);
  }
  return versions.map(({ record, files }) => {
    const moved = (name) => (renames.has(name) && !(renames.get(name) in files) ? renames.get(name) : name);
    return { record, files: Object.fromEntries(Object.keys(files).map((name) => [moved(name), files[name]])) };
  });
}

/** The three versions, with one name for each file, whichever side renamed it. */
function aligned(...versions) {
  const [base, mine, theirs] = followingRenames(versions[0], versions[1], versions);
  return followingRenames(base, theirs, [base, mine, theirs]);
}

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

const notice = (...parts) => h("div", { class: "notice warn stack", role: "alert" }, parts);

/** `reopen` takes what is on disk, and optionally unsaved work on top of it. */
export function conflictNotice(saved, draft, disk, reopen) {
  const [base, mine, theirs] = aligned(saved, draft, disk);
  const changes = PARTS.flatMap((part) =>
    keysOf(base[part], theirs[part])
      .map((key) => ({ key, was: base[part][key], there: theirs[part][key], here: mine[part][key] }))
      .filter(({ was, there }) => !same(was, there)),
  );
  const rows = changes.map(({ key, there, here }) => [key, shown(there), shown(here)]);
  const lost = changes.filter(({ was, there, here }) => !same(here, was) && !same(here, there));
  const names = lost.map(({ key }) => key).join(", ");
  return notice(
    h("p", {}, `Not saved: ${disk.file} or its code changed outside the Studio.`),
    rows.length && table(["Changed", "On disk", "Here"], rows),
    lost.length && h("p", {}, `Both changed ${names}: putting yours on top drops that outside edit.`),
    h(
      "div",
      { class: "cluster" },
      button("Put my changes on top", () => reopen(disk, rebased(base, mine, theirs))),
      button("Discard my changes", () => reopen(disk)),
    ),
  );
}

/** `keep` turns the draft into that of a new entity. */
export function goneNotice(id, keep) {
  const cause = "was renamed or deleted outside the Studio, or its file can't be read";
  return notice(
    h("p", {}, `Nothing was saved: ${id} ${cause}. Your draft is still here.`),
    h("div", { class: "cluster" }, button("Keep as a new entity", keep)),
  );
}
