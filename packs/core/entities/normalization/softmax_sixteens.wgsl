// A matrix stands for 16 neighbours. So the loops of a row of 262,144 stay under the 65,535
// iterations that Mesa 22 allows.
@group(0) @binding(0) var<storage, read> x: array<mat4x4f>;
@group(0) @binding(1) var<storage, read_write> out: array<mat4x4f>;
@group(0) @binding(2) var<uniform> p: Params;

// WGSL's exp may lose a NaN, and a masked element must come out as 0.
fn weight(gap: vec4f) -> vec4f {
  let is_nan = (bitcast<vec4u>(gap) & vec4(0x7fffffffu)) > vec4(0x7f800000u);
  return select(select(exp(gap), vec4f(), gap < vec4(-87.0)), gap, is_nan);
}

fn weights(v: mat4x4f, level: f32) -> mat4x4f {
  return mat4x4(
    weight(v[0] - level), weight(v[1] - level), weight(v[2] - level), weight(v[3] - level),
  );
}

@compute @workgroup_size(8)
fn main(@builtin(global_invocation_id) id: vec3u) {
  let count = p.N / 16u;
  let first = id.x * count;
  if (id.x >= p.batch) { return; }
  // One pass finds the sum and a level near the maximum. The level moves only for an element far
  // above it, so that the roundings of rescaling can't add up along a sorted row.
  var level = -0x1.fffffep127f;
  var sums = vec4f();
  for (var start = 0u; start < count; start += 64u) {
    var part = vec4f();
    for (var k = start; k < min(start + 64u, count); k++) {
      let v = x[first + k];
      let tops = max(max(v[0], v[1]), max(v[2], v[3]));
      let top = max(max(tops.x, tops.y), max(tops.z, tops.w));
      let moves = top > level + 4.0;
      let shrink = select(1.0, exp(max(level - top, -200.0)), moves);
      level = select(level, top, moves);
      let e = weights(v, level);
      sums *= shrink;
      part = part * shrink + ((e[0] + e[1]) + (e[2] + e[3]));
    }
    sums += part;
  }
  let scale = 1.0 / (sums.x + sums.y + sums.z + sums.w);
  for (var k = 0u; k < count; k++) { out[first + k] = weights(x[first + k], level) * scale; }
}
