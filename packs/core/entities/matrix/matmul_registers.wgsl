// A workgroup's invocations all take the same 16 rows of a. A software adapter, whose invocations
// are SIMD lanes, then reads each element of a once for all of them.
@group(0) @binding(0) var<storage, read> a: array<f32>;
@group(0) @binding(1) var<storage, read> b: array<f32>;
@group(0) @binding(2) var<storage, read_write> out: array<f32>;
@group(0) @binding(3) var<uniform> p: Params;

// 4 x 8 outputs. Each column of a matrix is a row of theirs.
struct Band { left: mat4x4f, right: mat4x4f }

// Four positions from `first`. Those past the edge repeat the last, and store it again.
fn four(first: u32, size: u32) -> vec4u { return min(first + vec4(0u, 1u, 2u, 3u), vec4(size - 1u)); }

fn from_b(at: vec4u) -> vec4f { return vec4(b[at.x], b[at.y], b[at.z], b[at.w]); }

fn from_a(at: u32) -> vec4f { return vec4(a[at], a[at + 1u], a[at + 2u], a[at + 3u]); }

fn square_of_b(at: vec4u) -> mat4x4f {
  return mat4x4(from_b(at), from_b(at + p.N), from_b(at + 2u * p.N), from_b(at + 3u * p.N));
}

fn with_four_terms(band: Band, at: vec4u, terms: Band) -> Band {
  let x = mat4x4(from_a(at.x), from_a(at.y), from_a(at.z), from_a(at.w));
  return Band(band.left + terms.left * x, band.right + terms.right * x);
}

fn outer(x: vec4f, y: vec4f) -> mat4x4f { return mat4x4(x.x * y, x.y * y, x.z * y, x.w * y); }

fn with_term(band: Band, at: vec4u, left: vec4f, right: vec4f) -> Band {
  let x = vec4(a[at.x], a[at.y], a[at.z], a[at.w]);
  return Band(band.left + outer(x, left), band.right + outer(x, right));
}

fn store_four(at: vec4u, values: vec4f) {
  out[at.x] = values.x;
  out[at.y] = values.y;
  out[at.z] = values.z;
  out[at.w] = values.w;
}

fn store_square(rows: vec4u, columns: vec4u, values: mat4x4f) {
  store_four(rows.x * p.N + columns, values[0]);
  store_four(rows.y * p.N + columns, values[1]);
  store_four(rows.z * p.N + columns, values[2]);
  store_four(rows.w * p.N + columns, values[3]);
}

fn store(rows: vec4u, left: vec4u, right: vec4u, band: Band) {
  store_square(rows, left, band.left);
  store_square(rows, right, band.right);
}

@compute @workgroup_size(8)
fn main(@builtin(workgroup_id) tile: vec3u, @builtin(global_invocation_id) id: vec3u) {
  let rows0 = tile.z * p.M + four(tile.y * 16u, p.M);
  let rows1 = tile.z * p.M + four(tile.y * 16u + 4u, p.M);
  let rows2 = tile.z * p.M + four(tile.y * 16u + 8u, p.M);
  let rows3 = tile.z * p.M + four(tile.y * 16u + 12u, p.M);
  let left = four(id.x * 8u, p.N);
  let right = four(id.x * 8u + 4u, p.N);
  var band0 = Band();
  var band1 = Band();
  var band2 = Band();
  var band3 = Band();
  var k = 0u;
  for (; k + 4u <= p.K; k += 4u) {
    let row = (tile.z * p.K + k) * p.N;
    let terms = Band(square_of_b(row + left), square_of_b(row + right));
    band0 = with_four_terms(band0, rows0 * p.K + k, terms);
    band1 = with_four_terms(band1, rows1 * p.K + k, terms);
    band2 = with_four_terms(band2, rows2 * p.K + k, terms);
    band3 = with_four_terms(band3, rows3 * p.K + k, terms);
  }
  for (; k < p.K; k++) {
    let row = (tile.z * p.K + k) * p.N;
    let y0 = from_b(row + left);
    let y1 = from_b(row + right);
    band0 = with_term(band0, rows0 * p.K + k, y0, y1);
    band1 = with_term(band1, rows1 * p.K + k, y0, y1);
    band2 = with_term(band2, rows2 * p.K + k, y0, y1);
    band3 = with_term(band3, rows3 * p.K + k, y0, y1);
  }
  store(rows0, left, right, band0);
  store(rows1, left, right, band1);
  store(rows2, left, right, band2);
  store(rows3, left, right, band3);
}
