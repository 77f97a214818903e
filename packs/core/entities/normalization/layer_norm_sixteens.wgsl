// A matrix stands for 16 neighbours. So the loops of a row of 262,144 stay under the 65,535
// iterations that Mesa 22 allows.
@group(0) @binding(0) var<storage, read> x: array<mat4x4f>;
@group(0) @binding(1) var<storage, read> scale: array<f32>;
@group(0) @binding(2) var<storage, read> bias: array<f32>;
@group(0) @binding(3) var<storage, read_write> out: array<mat4x4f>;
@group(0) @binding(4) var<uniform> p: Params;

// An absent input is bound as one element.
fn finished(unit: vec4f, n: u32) -> vec4f {
  var y = unit;
  if (arrayLength(&scale) > 1u) { y *= vec4(scale[n], scale[n + 1u], scale[n + 2u], scale[n + 3u]); }
  if (arrayLength(&bias) > 1u) { y += vec4(bias[n], bias[n + 1u], bias[n + 2u], bias[n + 3u]); }
  return y;
}

fn square(v: vec4f) -> vec4f { return v * v; }

fn mean_of(sums: vec4f) -> f32 { return (sums.x + sums.y + sums.z + sums.w) / f32(p.N); }

@compute @workgroup_size(8)
fn main(@builtin(global_invocation_id) id: vec3u) {
  let count = p.N / 16u;
  let first = id.x * count;
  if (id.x >= p.batch) { return; }
  var sums = vec4f();
  for (var start = 0u; start < count; start += 64u) {
    var part = vec4f();
    for (var k = start; k < min(start + 64u, count); k++) {
      let v = x[first + k];
      part += (v[0] + v[1]) + (v[2] + v[3]);
    }
    sums += part;
  }
  let mean = mean_of(sums);
  var squares = vec4f();
  for (var start = 0u; start < count; start += 64u) {
    var part = vec4f();
    for (var k = start; k < min(start + 64u, count); k++) {
      let v = x[first + k];
      part += (square(v[0] - mean) + square(v[1] - mean)) + (square(v[2] - mean) + square(v[3] - mean));
    }
    squares += part;
  }
  let shrink = 1.0 / sqrt(mean_of(squares) + p.epsilon);
  for (var k = 0u; k < count; k++) {
    let v = x[first + k];
    out[first + k] = mat4x4(
      finished((v[0] - mean) * shrink, k * 16u),
      finished((v[1] - mean) * shrink, k * 16u + 4u),
      finished((v[2] - mean) * shrink, k * 16u + 8u),
      finished((v[3] - mean) * shrink, k * 16u + 12u),
    );
  }
}
