// The first view: start an entity, or fork one.

import { call } from "./api.js";
import { h, labelled, panel, remark } from "./dom.js";
import { actionForm, problemList } from "./feedback.js";
import { withPicker } from "./picker.js";

const box = (placeholder, required) =>
  h("input", { placeholder, required, autocapitalize: "off", autocomplete: "off" });

const idOf = ({ pin }) => pin.split("@")[0];

function newPanel(studio) {
  const options = studio.workspace.taxonomies.map((each) => h("option", {}, each));
  const taxonomy = h("select", {}, options);
  const [name, output] = [box("mish", true), h("div")];
  async function start() {
    const wish = { taxonomy: taxonomy.value, name: name.value };
    const { complete, record, files } = await call("skeleton", wish);
    // A skeleton that brings other records or data along has to be written first.
    if (complete) await studio.edit({ record, files });
    else studio.open(idOf(await call("new", wish)));
  }
  const fields = [labelled("Taxonomy", taxonomy), labelled("Name", name)];
  const about = remark("It starts as a small example that works.");
  return panel("New", about, actionForm("Create", output, start, fields), output);
}

function forkPanel(studio) {
  const [ref, name, output] = [box("core/gelu", true), box("the same"), h("div")];
  async function fork() {
    studio.open(idOf(await call("fork", { ref: ref.value, name: name.value || undefined })));
  }
  const fields = [labelled("Entity", withPicker(ref, "")), labelled("Name of the copy", name)];
  const about = remark("A copy of any entity, which records where it came from.");
  return panel("Fork", about, actionForm("Fork", output, fork, fields), output);
}

export function creating(studio) {
  const element = h(
    "div",
    { class: "stack" },
    h("h1", { tabindex: -1 }, "Write an entity"),
    problemList(studio.workspace.problems),
    h("div", { class: "grid" }, newPanel(studio), forkPanel(studio)),
  );
  return { element };
}
