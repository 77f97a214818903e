// The files of a draft. They follow its record: a listed kernel brings one, and a rename keeps it.

import { CodeEditor } from "./code.js";
import { fill, h } from "./dom.js";

const stemOf = (id) => String(id ?? "").split("/").at(-1).split("@")[0];
const listOf = (value) => (Array.isArray(value) ? value.filter(Boolean) : []);

/** The default ABI for this op, around an empty `main`. */
function kernelStart({ inputs, outputs }) {
  const buffer = (access) => (port) =>
    `var<storage, ${access}> ${port.name}: array<${port.dtype?.[0] ?? "f32"}>;`;
  const variables = [
    ...listOf(inputs).map(buffer("read")),
    ...listOf(outputs).map(buffer("read_write")),
    "var<uniform> params: Params;",
  ];
  return `${variables.map((text, at) => `@group(0) @binding(${at}) ${text}`).join("\n")}

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= params.outNumel { return; }
}
`;
}

export class Sources {
  element = h("div", { class: "stack" });
  editors = new Map(); // by name, those that the record has now
  #shelved = new Map(); // those that it had: undoing an edit brings their text back
  #wanted;

  /** `recorded` has the ids of the workspace's records; such a kernel is edited by itself. */
  constructor({ record, files }, suffix, recorded, onchange) {
    const scripted = `${stemOf(record.name)}.ref.js` in files && !record.reference;
    Object.assign(this, { suffix: scripted ? ".ref.js" : suffix, recorded, onchange });
    for (const [name, text] of Object.entries(files)) {
      this.editors.set(name, new CodeEditor(name, text, onchange));
    }
    this.#wanted = this.#namesFor(record);
    this.follow(record);
    this.#draw();
  }

  get files() {
    return Object.fromEntries([...this.editors].map(([name, editor]) => [name, editor.text]));
  }

  #namesFor(record) {
    const suffix = record.reference === "javascript" ? ".ref.js" : this.suffix;
    const own = suffix && !record.graph?.length ? [stemOf(record.name) + suffix] : [];
    const kernels = listOf(record.kernels?.forward).filter(({ id }) => !this.recorded.has(id));
    return [...new Set([...own, ...kernels.map(({ id }) => `${stemOf(id)}.wgsl`)])];
  }

  follow(record) {
    const wanted = this.#namesFor(record);
    const gone = this.#wanted.filter((name) => !wanted.includes(name));
    const come = wanted.filter((name) => !this.editors.has(name));
    this.#wanted = wanted;
    const renamed = gone.length === 1 && come.length === 1 && this.editors.get(gone[0]);
    for (const name of gone) {
      if (!renamed) this.#shelved.set(name, this.editors.get(name));
      this.editors.delete(name);
    }
    for (const name of come) {
      const start = name.endsWith(".wgsl") ? kernelStart(record) : "";
      const editor = renamed || this.#shelved.get(name) || new CodeEditor(name, start, this.onchange);
      editor.rename(name);
      this.#shelved.delete(name);
      this.editors.set(name, editor);
    }
    if (gone.length || come.length) this.#draw();
  }

  #draw() {
    const names = [...new Set([...this.#wanted, ...this.editors.keys()])];
    fill(this.element, names.map((name) => this.editors.get(name).element));
  }
}
