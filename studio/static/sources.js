// The files of a draft. They follow its record: a listed kernel brings one, and a rename keeps it.

import { CodeEditor } from "./code.js";
import { h } from "./dom.js";

export const suffixOf = (name) => name.slice(name.indexOf("."));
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
  editors = new Map(); // by name, those that the record needs now
  #shelved = new Map(); // those that it needed, whose text comes back under their or a new name
  #onchange;

  constructor(files, onchange) {
    this.#onchange = onchange;
    const opened = ([name, text]) => [name, new CodeEditor(name, text, onchange)];
    this.#show(Object.entries(files).map(opened));
  }

  get files() {
    return Object.fromEntries([...this.editors].map(([name, editor]) => [name, editor.text]));
  }

  /** `names` are the files that the record needs. Whether that changed anything. */
  follow(names, record) {
    const gone = [...this.editors].filter(([name]) => !names.includes(name));
    if (!gone.length && names.length === this.editors.size) return false;
    for (const [name, editor] of gone) this.#shelved.set(name, editor);
    this.#show(names.map((name) => [name, this.editors.get(name) ?? this.#bring(name, record)]));
    return true;
  }

  #bring(name, record) {
    const alike = [...this.#shelved.keys()].findLast((each) => suffixOf(each) === suffixOf(name));
    const from = this.#shelved.has(name) ? name : alike;
    const start = name.endsWith(".wgsl") ? kernelStart(record) : "";
    const editor = this.#shelved.get(from) ?? new CodeEditor(name, start, this.#onchange);
    this.#shelved.delete(from);
    editor.rename(name);
    return editor;
  }

  /** An editor that stays is not moved, since that would take its focus. */
  #show(editors) {
    this.editors = new Map(editors);
    const elements = editors.map(([, editor]) => editor.element);
    for (const child of [...this.element.children]) if (!elements.includes(child)) child.remove();
    this.element.append(...elements.filter((element) => !element.parentNode));
  }
}
