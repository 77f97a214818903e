// The greatest and the least of some numbers, as integers that sort as the numbers do.
// A NaN sorts beyond the infinities, so no float arithmetic is relied on.

struct Params {
  count: u32,
  halves: u32,  // 1 if a word holds two f16
  flip_positive: u32,
  flip_negative: u32,
}

@group(0) @binding(0) var<storage, read> words: array<u32>;
// The greatest key, then the greatest complement of one: a new buffer holds zeros.
@group(0) @binding(1) var<storage, read_write> found: array<atomic<u32>, 2>;
@group(0) @binding(2) var<uniform> p: Params;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) groups: vec3<u32>) {
  var most = vec2(0u);
  for (var i = id.x; i < p.count; i += groups.x * 64u) {
    var bits = words[i >> p.halves];
    if (p.halves == 1u) {
      bits = (bits >> (16u * (i & 1u))) << 16u;
    }
    let key = bits ^ select(p.flip_positive, p.flip_negative, bits >= 0x80000000u);
    most = max(most, vec2(key, ~key));
  }
  atomicMax(&found[0], most.x);
  atomicMax(&found[1], most.y);
}
