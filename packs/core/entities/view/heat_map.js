const [LEFT, TOP, SIDE] = [20, 40, 400];
// From dark to light, so that the order shows without colour too.
const STOPS = [[30, 20, 80], [45, 90, 145], [35, 150, 140], [110, 205, 90], [250, 230, 60]];
const MISSING = [0.75, 0.75, 0.75];

const [rows, columns] = x.shape;
const values = ctx.read(x).flat().map(Number);
const finite = values.filter(Number.isFinite);
const low = finite.reduce((a, b) => Math.min(a, b), finite[0] ?? 0);
const high = finite.reduce((a, b) => Math.max(a, b), low);

const palette = Array.from({ length: 256 }, (_, level) => {
  const position = (level / 255) * (STOPS.length - 1);
  const stop = Math.min(Math.floor(position), STOPS.length - 2);
  return STOPS[stop].map((from, channel) => (from + (STOPS[stop + 1][channel] - from) * (position - stop)) / 255);
});

function colour(value) {
  if (!Number.isFinite(value)) return MISSING;
  return palette[high > low ? Math.round((255 * (value - low)) / (high - low)) : 128];
}

// The cells are the pixels of an embedded PNG, so the file stays small for a large matrix.
function picture(colours, height, width, box) {
  const floats = new Float32Array(3 * colours.length);
  colours.forEach((each, index) => floats.set(each, 3 * index));
  const pixels = ctx.decode("raw", new Uint8Array(floats.buffer), { shape: [height, width, 3] });
  const href = `data:image/png;base64,${ctx.encode("png", pixels).toBase64()}`;
  return ["image", { ...box, href, preserveAspectRatio: "none", "image-rendering": "pixelated" }];
}

const extent = (cells) => Math.max(Math.round((SIDE * cells) / Math.max(rows, columns)), 40);
const [width, height] = [extent(columns), extent(rows)];
const scale = LEFT + width + 16;
const size = { width: scale + 110, height: TOP + height + 30 };
const spelled = (value) => String(Number(value.toPrecision(5)));
return ctx.encode("svg", ["svg",
  { ...size, viewBox: `0 0 ${size.width} ${size.height}`, role: "img", "font-family": "sans-serif", "font-size": 12 },
  ["title", {}, attrs.title || "A heat map"],
  ["rect", { ...size, fill: "white" }],
  ["text", { x: LEFT, y: 24, "font-size": 15 }, attrs.title],
  picture(values.map(colour), rows, columns, { x: LEFT, y: TOP, width, height }),
  picture(palette.toReversed(), 256, 1, { x: scale, y: TOP, width: 14, height }),
  ["text", { x: scale + 20, y: TOP + 10 }, spelled(high)],
  ["text", { x: scale + 20, y: TOP + height }, spelled(low)],
  ["text", { x: LEFT, y: TOP + height + 18 }, `${rows} × ${columns}`],
]);
