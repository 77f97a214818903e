// A workgroup takes 32 x 32 outputs, and each invocation 4 x 4 of them. Terms pass through
// workgroup memory 32 at a time, which a GPU reads much faster than a buffer.
@group(0) @binding(0) var<storage, read> a: array<f32>;
@group(0) @binding(1) var<storage, read> b: array<f32>;
@group(0) @binding(2) var<storage, read_write> out: array<f32>;
@group(0) @binding(3) var<uniform> p: Params;

// 8 x 8 squares of 4 x 4 elements. Each column of a matrix is a row of the tensor.
var<workgroup> of_a: array<array<mat4x4f, 8>, 8>;
var<workgroup> of_b: array<array<mat4x4f, 8>, 8>;

const FOUR = vec4(0u, 1u, 2u, 3u);

// Both read zeros past the last term, so that an infinity never meets padding.
fn from_a(batch: u32, m: u32, k: vec4u) -> vec4f {
  let at = (batch * p.M + min(m, p.M - 1u)) * p.K + min(k, vec4(p.K - 1u));
  return select(vec4f(), vec4(a[at.x], a[at.y], a[at.z], a[at.w]), k < vec4(p.K));
}

fn from_b(batch: u32, k: u32, n: vec4u) -> vec4f {
  let at = (batch * p.K + min(k, p.K - 1u)) * p.N + min(n, vec4(p.N - 1u));
  return select(vec4f(), vec4(b[at.x], b[at.y], b[at.z], b[at.w]), k < p.K);
}

@compute @workgroup_size(8, 8)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_id) own: vec3u) {
  let m = id.y * 4u;
  let n = id.x * 4u + FOUR;
  var total = mat4x4f();
  for (var start = 0u; start < p.K; start += 32u) {
    for (var row = 0u; row < 4u; row++) {
      of_a[own.y][own.x][row] = from_a(id.z, m + row, start + own.x * 4u + FOUR);
      of_b[own.y][own.x][row] = from_b(id.z, start + own.y * 4u + row, n);
    }
    workgroupBarrier();
    var part = mat4x4f();
    for (var k = 0u; k < 8u; k++) { part += of_b[k][own.x] * of_a[own.y][k]; }
    total += part;
    workgroupBarrier();
  }
  for (var row = 0u; row < 4u && m + row < p.M; row++) {
    for (var column = 0u; column < 4u && n.x + column < p.N; column++) {
      out[(id.z * p.M + m + row) * p.N + n.x + column] = total[row][column];
    }
  }
}
