// The three loops of a row of 65,536 stay under the 65,535 iterations that Mesa 22 allows.
@group(0) @binding(0) var<storage, read> x: array<vec4f>;
@group(0) @binding(1) var<storage, read_write> out: array<vec4f>;
@group(0) @binding(2) var<uniform> p: Params;

// For gaps of at most 0. WGSL's exp may lose a NaN, and a masked element must come out as 0.
fn weight(gap: vec4f) -> vec4f {
  let is_nan = (bitcast<vec4u>(gap) & vec4(0x7fffffffu)) > vec4(0x7f800000u);
  return select(select(exp(gap), vec4f(), gap < vec4(-87.0)), gap, is_nan);
}

@compute @workgroup_size(16)
fn main(@builtin(global_invocation_id) id: vec3u) {
  let count = p.N / 4u;
  let first = id.x * count;
  if (id.x >= p.batch) { return; }
  var tops = x[first];
  for (var k = 1u; k < count; k++) { tops = max(tops, x[first + k]); }
  let top = max(max(tops.x, tops.y), max(tops.z, tops.w));
  var sums = vec4f();
  for (var start = 0u; start < count; start += 64u) {
    var part = vec4f();
    for (var k = start; k < min(start + 64u, count); k++) {
      let e = weight(x[first + k] - top);
      out[first + k] = e;
      part += e;
    }
    sums += part;
  }
  let scale = 1.0 / (sums.x + sums.y + sums.z + sums.w);
  for (var k = 0u; k < count; k++) { out[first + k] *= scale; }
}
