// The steps of a release: the [pack] table, the gates, this browser's key, and the review.

import { call } from "./api.js";
import { fill, h, panel, remark, verdict } from "./dom.js";
import { action, announce, done, problemList, refusal } from "./feedback.js";
import { control } from "./form.js";
import { same } from "./json.js";
import { lock } from "./proving.js";
import { review } from "./review.js";
import { browserSigner } from "./signer.js";

const PACK = {
  type: "object",
  required: ["name", "version", "summary", "license"],
  properties: {
    name: { type: "string", description: "An owner and a name, like ada/activations." },
    version: { type: "integer" },
    summary: { type: "string" },
    license: { type: "string", description: "An SPDX expression, like MIT OR Apache-2.0." },
  },
};
const GATES = {
  lockfile: "scellis.lock pins everything, and all of it is public",
  receipts: "every kernel, gradient and law passes its proof",
  metadata: "the Pack is named and described, and holds only its owner's entities",
  licence: "the licence is a valid SPDX expression",
};
const VERDICTS = new Map([[true, ["passed", "ok"]], [false, ["failed", "bad"]]]);

function checklist(gates = []) {
  const items = Object.entries(GATES).map(([name, meaning]) => {
    const { passed, problems = [] } = gates.find((gate) => gate.name === name) ?? {};
    const state = verdict(...(VERDICTS.get(passed) ?? ["open", "idle"]));
    const about = remark(meaning);
    return h("li", {}, state, " ", h("strong", {}, name), " ", about, problemList(problems));
  });
  return h("ul", { class: "rows tight" }, items);
}

async function checkedGates() {
  const { gates } = await call("gates");
  announce(`${gates.filter(({ passed }) => passed).length} of ${gates.length} gates passed.`);
  return checklist(gates);
}

function enrolment({ key }, name) {
  // The line is pasted into a shell, so nothing but an owner's name may enter it.
  const owner = /^[a-z0-9_][a-z0-9_-]*(?=\/)/.exec(name)?.[0] ?? "OWNER";
  const about = "The private key stays in this browser. Enrol it once, with the owner's key";
  return [
    h("p", {}, `${about} (`, h("code", {}, `scellis key new ${owner}`), " makes one):"),
    h("pre", { class: "enrol" }, `scellis key add ${owner} ${key}`),
  ];
}

export function publishing(studio) {
  const area = () => h("div", { class: "stack" });
  const [form, said, gates, key, signed] = [area(), area(), area(), area(), area()];
  const signer = browserSigner();
  let pack;

  function outdate() {
    fill(gates, checklist());
    fill(signed);
  }
  function set(next) {
    pack = next;
    outdate();
  }
  function draw() {
    set(studio.workspace.pack);
    fill(form, control(PACK, { value: pack, path: [], set }));
    signer.then((ready) => enrolment(ready, pack.name), refusal).then((shown) => fill(key, shown));
  }
  const unsaved = () => !same(pack, studio.workspace.pack);
  /** Each step works on what the form shows. */
  const saved = (work) => async () => {
    if (unsaved()) {
      await call("edit_pack", { ...pack, revision: studio.workspace.pack_revision });
      await studio.refresh();
      draw();
    }
    return work();
  };
  async function bump() {
    await call("bump");
    await studio.refresh();
    draw();
    return done(`The Pack is at version ${pack.version}.`);
  }
  const actions = (...buttons) => h("div", { class: "cluster" }, buttons);
  const edits = actions(
    action("Save", said, saved(() => done("Saved."))),
    action("Bump versions", said, saved(bump)),
    action("Lock", said, saved(lock)),
  );
  const check = action("Check the gates", gates, saved(checkedGates));
  const look = action("Review", signed, saved(async () => review(await signer, pack)));
  const top = [panel("Pack", form, edits, said), panel("Gates", gates, actions(check))];
  const element = h(
    "div",
    { class: "stack" },
    h("h1", { tabindex: -1 }, "Publish"),
    h("div", { class: "grid" }, top),
    panel("This browser's key", key),
    panel("What will be signed", actions(look), signed),
  );
  draw();
  return {
    element,
    get unsaved() {
      return unsaved();
    },
  };
}
