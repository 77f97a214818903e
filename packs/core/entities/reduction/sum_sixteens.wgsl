// A matrix stands for 16 neighbours.
@group(0) @binding(0) var<storage, read> x: array<mat4x4f>;
@group(0) @binding(1) var<storage, read_write> out: array<f32>;
@group(0) @binding(2) var<uniform> p: Params;

@compute @workgroup_size(8)
fn main(@builtin(global_invocation_id) id: vec3u) {
  let count = p.N / 16u;
  if (id.x >= p.batch) { return; }
  var sums = vec4f();
  for (var start = 0u; start < count; start += 64u) {
    var part = vec4f();
    for (var k = start; k < min(start + 64u, count); k++) {
      let v = x[id.x * count + k];
      part += (v[0] + v[1]) + (v[2] + v[3]);
    }
    sums += part;
  }
  out[id.x] = sums.x + sums.y + sums.z + sums.w;
}
