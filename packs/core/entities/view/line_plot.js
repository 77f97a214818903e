const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [640, 400, 80, 620, 40, 350];
const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"];

const count = y.shape.at(-1);
const rows = [ctx.read(y)].flat(y.shape.length - 1).map((row) => (attrs.log ? row.map(Math.log10) : row));
let [low, high] = [Infinity, -Infinity];
for (const row of rows) {
  for (const value of row.filter(Number.isFinite)) [low, high] = [Math.min(low, value), Math.max(high, value)];
}
if (low > high) [low, high] = [0, 1];
const margin = (high - low) / 25 || Math.abs(low) / 10 || 1;
[low, high] = [low - margin, high + margin];

const rounded = (value) => Math.round(value * 10) / 10;
const across = (index) => rounded(LEFT + ((RIGHT - LEFT) * index) / Math.max(count - 1, 1));
const up = (value) => rounded(BOTTOM - ((BOTTOM - TOP) * (value - low)) / (high - low));

// Multiples of 1, 2 or 5 times a power of ten.
function ticks(from, to, smallest) {
  const wanted = Math.max((to - from) / 7, smallest);
  const unit = 10 ** Math.floor(Math.log10(wanted));
  const step = unit * [1, 2, 5, 10].find((factor) => factor * unit >= wanted);
  const first = Math.ceil(from / step);
  return Array.from({ length: Math.floor(to / step) - first + 1 }, (_, k) => (first + k) * step);
}

function spelled(value, digits) {
  const short = Number(value.toPrecision(digits));
  return short && (Math.abs(short) >= 1e7 || Math.abs(short) < 1e-4) ? short.toExponential() : String(short);
}

// Each column of pixels keeps its extremes, so a long line is small and still shows every spike.
// A column without a finite value is a gap. A stroke of no length shows a lone point.
function outline(row) {
  const stride = Math.ceil(count / (RIGHT - LEFT));
  const steps = [];
  let joined = false;
  for (let start = 0; start < count; start += stride) {
    let [least, most] = [-1, -1];
    for (let at = start; at < Math.min(start + stride, count); at++) {
      if (!Number.isFinite(row[at])) continue;
      if (least < 0 || row[at] < row[least]) least = at;
      if (most < 0 || row[at] > row[most]) most = at;
    }
    if (least < 0) joined = false;
    for (const at of least < 0 ? [] : new Set([Math.min(least, most), Math.max(least, most)])) {
      const point = `${across(at)} ${up(row[at])}`;
      steps.push(joined ? `L${point}` : `M${point}h0`);
      joined = true;
    }
  }
  return steps.join("");
}

const middle = (LEFT + RIGHT) / 2;
const levels = ticks(low, high, attrs.log && high - low > 2 ? 1 : 0);
const size = { width: WIDTH, height: HEIGHT };
return ctx.encode("svg", ["svg",
  { ...size, viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "font-family": "sans-serif", "font-size": 12, "text-anchor": "middle" },
  ["title", {}, attrs.title || "A line plot"],
  ["rect", { ...size, fill: "white" }],
  ...levels.flatMap((value) => [
    ["line", { x1: LEFT, x2: RIGHT, y1: up(value), y2: up(value), stroke: "#e4e4e4" }],
    ["text", { x: LEFT - 6, y: up(value) + 4, "text-anchor": "end" }, attrs.log ? spelled(10 ** value, 3) : spelled(value, 9)],
  ]),
  ...ticks(0, Math.max(count - 1, 0), 1).map((index) => ["text", { x: across(index), y: BOTTOM + 16 }, spelled(index, 9)]),
  ["rect", { x: LEFT, y: TOP, width: RIGHT - LEFT, height: BOTTOM - TOP, fill: "none", stroke: "#888" }],
  ["g", { fill: "none", "stroke-width": 1.5, "stroke-linecap": "round", "stroke-linejoin": "round" },
    ...rows.map((row, index) => ["path", { d: outline(row), stroke: COLOURS[index % COLOURS.length] }])],
  ["text", { x: middle, y: 24, "font-size": 15 }, attrs.title],
  ["text", { x: middle, y: HEIGHT - 12 }, attrs.x_label],
  ["text", { transform: `translate(16 ${(TOP + BOTTOM) / 2}) rotate(-90)` }, attrs.y_label],
]);
