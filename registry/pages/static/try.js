// "Try it": the form as a run request, and its outputs through a viewer.

import { plotted } from "./plot.js";
import { ask, callsOf, element, run } from "./running.js";

const SHOWN_CHARACTERS = 20_000;
const SPELLED_FLOATS = ["Infinity", "-Infinity", "NaN", "-0"]; // A request has them as strings.
const byId = (id) => document.getElementById(id);
const form = byId("run");
const { ref, digest, taxonomy } = form.dataset;
const tensorOutputs = form.dataset.tensors.split(" ");
const isText = (field) => ["string", "dtype"].includes(field.dataset.type);

/** JSON, with a line for each row of a tensor. */
function spelled(value) {
  const spell = (_, each) => (typeof each === "number" && !Number.isInteger(each) ? Number(each.toPrecision(7)) : each);
  if (!Array.isArray(value)) return JSON.stringify(value, spell);
  const rows = Array.isArray(value[0]);
  return `[${value.map(spelled).join(rows ? ",\n" : ", ").replaceAll("\n", "\n ")}]`;
}

async function valueOf(field) {
  if (field.type === "file") return base64(field.files[0]);
  if (isText(field)) return field.value;
  if (field.dataset.type === "float" && SPELLED_FLOATS.includes(field.value.trim())) return field.value.trim();
  try {
    return JSON.parse(field.value);
  } catch (error) {
    field.setAttribute("aria-invalid", "true");
    field.focus();
    throw new Error(`${field.dataset.input ?? field.dataset.attr} must be JSON, such as 2 or [1, 2]: ${error.message}`);
  }
}

function base64(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.slice(reader.result.lastIndexOf(",") + 1));
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}

/** An empty field is left out. */
async function given(kind) {
  const values = {};
  for (const field of form.querySelectorAll(`[data-${kind}]`)) {
    field.removeAttribute("aria-invalid");
    if (field.value) values[field.dataset[kind]] = await valueOf(field);
  }
  return values;
}

async function request() {
  return { ref, digest, mode: byId("mode")?.value, inputs: await given("input"), attrs: await given("attr") };
}

/** The registry has checked that it is inert, and in an <img> it can run and fetch nothing anyway. */
function pictureOf({ outputs }, alt) {
  const source = "svg" in outputs ? `image/svg+xml;base64,${outputs.svg}` : `image/png;base64,${outputs.png}`;
  return element("img", { class: "picture", src: `data:${source}`, alt });
}

/** The viewer that suits a tensor, and the tensor as that viewer takes it. */
function suited(tensor) {
  const { shape, dtype, data } = tensor;
  if (!shape.length || shape.includes(0)) return [];
  if (shape.length === 1 && dtype !== "bool") return ["line_plot", tensor];
  const columns = shape.at(-1);
  const flat = data.flat(Infinity);
  return ["heat_map", { dtype, shape: [flat.length / columns, columns], data: flat }];
}

async function viewed(name, tensor) {
  const chosen = byId("viewer").value.trim();
  const [viewer, input] = chosen ? [chosen, tensor] : suited(tensor);
  if (!viewer) return [];
  try {
    const { id, version, record } = await ask(`/v1/entities/${encodeURIComponent(viewer)}`);
    if (record.taxonomy !== "webir.view.viewer") throw new Error(`${id} is not a viewer`);
    const inputs = { [record.inputs[0].name]: input };
    return [pictureOf(await run({ ref: `${id}@${version}`, inputs, picture: true }), `${name}, drawn by ${id}`)];
  } catch (error) {
    return [element("p", { class: "notice warn" }, `${name} has no picture: ${error.message}`)];
  }
}

async function outputOf(name, value) {
  const isTensor = tensorOutputs.includes(name);
  const type = isTensor ? `${value.dtype} [${value.shape.join(", ")}]` : "";
  const text = spelled(isTensor ? value.data : value);
  const cut = text.length > SHOWN_CHARACTERS ? `${text.slice(0, SHOWN_CHARACTERS)}…` : text;
  return [
    element("p", { class: "file-head" }, element("span", { class: "name" }, name), element("span", { class: "muted" }, type)),
    element("pre", { tabindex: 0, "data-output": name }, cut),
    ...(isTensor ? await viewed(name, value) : []),
  ];
}

async function tried() {
  const picture = taxonomy === "webir.view.viewer";
  const answer = await run({ ...(await request()), picture });
  const parts = picture ? [pictureOf(answer, `What ${ref} draws`)] : [];
  for (const [name, value] of picture ? [] : Object.entries(answer.outputs)) parts.push(...(await outputOf(name, value)));
  return [...parts, ...callsOf(answer)];
}

async function compared() {
  const range = [byId("low").valueAsNumber, byId("high").valueAsNumber];
  return plotted(await request(), byId("plot").dataset.along, range);
}

// The buttons stay enabled meanwhile, since a disabled one would lose the keyboard's focus.
let busy = false;
async function show(work) {
  if (busy || !form.reportValidity()) return;
  busy = true;
  byId("progress").textContent = "Running. A kernel's first run includes its proof.";
  try {
    byId("result").replaceChildren(...(await work()));
    byId("progress").textContent = "Done.";
  } catch (error) {
    byId("result").replaceChildren(element("p", { class: "notice bad description", role: "alert" }, error.message));
    byId("progress").textContent = "";
  }
  busy = false;
}

function fill({ inputs, attrs }) {
  for (const [kind, values] of [["input", inputs], ["attr", attrs]]) {
    for (const [name, value] of Object.entries(values)) {
      const field = byId(`${kind}-${name}`);
      if (field && !field.value) field.value = isText(field) ? value : spelled(value);
    }
  }
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  show(tried);
});
byId("plot")?.addEventListener("click", () => show(compared));
try {
  fill(await ask(`/v1/examples/${ref}`));
} catch (error) {
  byId("progress").textContent = `There is no example: ${error.message}`;
}
for (const button of form.querySelectorAll("button")) button.disabled = false;
