// An elementwise op along one input: its kernel, its reference, and how far they lie apart.

import { callsOf, element, run, shape } from "./running.js";

const POINTS = 257;
const [LEFT, RIGHT, TOP, BOTTOM] = [60, 14, 10, 24]; // the margins

const short = (value) => {
  const rounded = Number(value.toPrecision(4));
  return rounded && (Math.abs(rounded) < 1e-3 || Math.abs(rounded) >= 1e5) ? rounded.toExponential() : String(rounded);
};

/** Multiples of 1, 2 or 5 times a power of ten. */
function ticks(low, high, count) {
  const wanted = (high - low) / count;
  const unit = 10 ** Math.floor(Math.log10(wanted));
  const step = unit * ([1, 2, 5].find((factor) => factor * unit >= wanted) ?? 10);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, at) => (first + at) * step);
}

/** `lines` holds the values by class name. One that isn't finite leaves a gap. */
function panel(xs, lines, height, label) {
  const width = Math.max(document.getElementById("result").clientWidth, 280);
  const finite = Object.values(lines).flat().filter(Number.isFinite);
  const low = finite.length ? Math.min(...finite) : 0;
  const high = Math.max(low, ...finite) > low ? Math.max(...finite) : low + (Math.abs(low) || 1);
  const across = (x) => LEFT + ((width - LEFT - RIGHT) * (x - xs[0])) / (xs.at(-1) - xs[0]);
  const up = (y) => height - BOTTOM - ((height - BOTTOM - TOP) * (y - low)) / (high - low);
  const step = (y, at, ys) => {
    if (!Number.isFinite(y)) return "";
    const point = `${across(xs[at]).toFixed(1)} ${up(y).toFixed(1)}`;
    return Number.isFinite(ys[at - 1]) ? `L${point}` : `M${point}h0`;
  };
  return shape(
    "svg",
    { class: "plot", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label },
    ...ticks(low, high, height / 45).flatMap((y) => [
      shape("line", { class: "rule", x1: LEFT, x2: width - RIGHT, y1: up(y), y2: up(y) }),
      shape("text", { x: LEFT - 8, y: up(y) + 4, "text-anchor": "end" }, short(y)),
    ]),
    ...ticks(xs[0], xs.at(-1), width / 70).flatMap((x) => [
      shape("line", { class: "rule", x1: across(x), x2: across(x), y1: TOP, y2: height - BOTTOM }),
      shape("text", { x: across(x), y: height - 6, "text-anchor": "middle" }, short(x)),
    ]),
    ...Object.entries(lines).map(([name, ys]) => shape("path", { class: name, d: ys.map(step).join("") })),
  );
}

function verdict(xs, errors, along) {
  const lost = errors.findIndex((error) => !Number.isFinite(error));
  if (lost >= 0) return `They disagree about whether the result is finite, first at ${along} = ${short(xs[lost])}.`;
  const worst = Math.max(...errors);
  if (!worst) return `They are equal at all ${POINTS} points.`;
  return `The largest error of ${POINTS} points is ${short(worst)}, at ${along} = ${short(xs[errors.indexOf(worst)])}.`;
}

/** Every other tensor input is held at its first value. */
export async function plotted(request, along, [low, high]) {
  if (!(low < high)) throw new Error("the range needs two numbers, the lower one first");
  const xs = Array.from({ length: POINTS }, (_, at) => low + ((high - low) * at) / (POINTS - 1));
  const held = Object.entries(request.inputs).map(([name, value]) => [name, [value?.data ?? value].flat(Infinity)[0]]);
  const inputs = { ...Object.fromEntries(held), [along]: xs };
  // Left to itself, a registry with a software adapter gives so small a call to the reference.
  const answers = [];
  for (const device of ["webgpu", "reference"]) answers.push(await run({ ...request, inputs, device }));
  if (answers[0].calls[0].kernel === "reference") {
    return [element("p", { class: "notice warn" }, "No kernel took this call, so there is nothing to compare."), ...callsOf(answers[0])];
  }
  // Number() also reads "NaN", "Infinity" and booleans.
  const [kernel, reference] = answers.map(({ outputs }) => Object.values(outputs)[0].data.map(Number));
  const error = kernel.map((value, at) => (Object.is(value, reference[at]) ? 0 : Math.abs(value - reference[at])));
  const key = (name, text) => element("span", { class: name }, text);
  const fixed = held.filter(([name]) => name !== along).map(([name, value]) => ` ${name} is ${value}.`);
  return [
    element("p", { class: "cluster keys small" }, key("kernel", "kernel"), key("reference", "reference"), key("error", "|kernel − reference|")),
    panel(xs, { reference, kernel }, 260, `The kernel and the reference over ${along}`),
    panel(xs, { error }, 140, `The absolute error over ${along}`),
    element("p", { id: "verdict" }, verdict(xs, error, along), ...fixed),
    ...callsOf(answers[0]),
  ];
}
