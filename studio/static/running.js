// Running the entity on typed values.

import { call, Refusal } from "./api.js";
import { fill, h, labelled, panel, remark } from "./dom.js";
import { actionForm, done } from "./feedback.js";
import { parse, same, typeOf } from "./json.js";

const MOST_SHOWN = 10_000; // characters of one output

const named = (list) => (Array.isArray(list) ? list.filter((each) => each?.name) : []);

/** As on the command line, the text itself for a string, and else JSON. */
function valueOf({ name, type }, text) {
  if (type === "string" || type === "dtype") return text;
  try {
    return parse(text);
  } catch {
    throw new Refusal({ message: `${name} is not JSON`, hint: "write it like [1, 2.5, -3]" });
  }
}

function outputView([name, output]) {
  const tensor = typeOf(output) === "object" && "shape" in output;
  const text = JSON.stringify(tensor ? output.data : (output?.data ?? output));
  const kind = tensor && h("span", { class: "hint" }, ` ${output.dtype}[${output.shape}]`);
  const shown = text.length > MOST_SHOWN ? `${text.slice(0, MOST_SHOWN)}…` : text;
  return h("div", {}, h("h3", {}, name, kind), h("pre", {}, shown));
}

/** `saved` wraps work that needs the saved entity's id. Call `follow` with each new record. */
export function runPanel(saved) {
  const [boxes, output] = [h("div", { class: "stack" }), h("div", { class: "stack" })];
  const typed = new Map();
  let signature;

  function box({ name, type, shape, default: otherwise }) {
    const placeholder = JSON.stringify(otherwise) ?? type ?? `shape ${JSON.stringify(shape)}`;
    const oninput = (event) => typed.set(name, event.target.value);
    return labelled(String(name), h("input", { value: typed.get(name), placeholder, oninput }));
  }
  function values(ports) {
    const given = ports.filter(({ name }) => typed.get(name));
    const entry = (port) => [port.name, valueOf(port, typed.get(port.name))];
    return Object.fromEntries(given.map(entry));
  }
  async function run(ref) {
    const [inputs, attrs] = signature.map(values);
    const { outputs, device, notes = [] } = await call("run", { ref, inputs, attrs });
    const remarks = notes.map((note) => remark(note));
    return [done(`Ran on ${device}.`), Object.entries(outputs).map(outputView), remarks];
  }
  const element = panel("Run", actionForm("Run", output, saved(run), boxes), output);
  function follow(record) {
    element.hidden = !record.outputs;
    const next = [named(record.inputs), named(record.attrs)];
    if (!same(next, signature)) fill(boxes, (signature = next).flat().map(box));
  }
  return { element, follow };
}
