// Fills `out` by walking `source` with any strides, which broadcasts it and moves its axes.
// `source` shows `shown` elements from `start` on; other dispatches bring the rest.
// `Element` is declared by whoever compiles this.
struct Walk {
  first: u32,
  count: u32,
  start: u32,
  shown: u32,
  rank: u32,
  axes: array<vec4<u32>, 64>, // size and stride, the innermost first; uniforms need 16 bytes each
}

@group(0) @binding(0) var<storage, read> source: array<Element>;
@group(0) @binding(1) var<storage, read_write> out: array<Element>;
@group(0) @binding(2) var<uniform> walk: Walk;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
  if (id.x >= walk.count) { return; }
  var rest = walk.first + id.x;
  var index = 0u;
  for (var axis = 0u; axis + 1u < walk.rank; axis++) {
    index += rest % walk.axes[axis].x * walk.axes[axis].y;
    rest /= walk.axes[axis].x;
  }
  index += rest * walk.axes[walk.rank - 1u].y - walk.start;
  if (index < walk.shown) { out[id.x] = source[index]; }
}
