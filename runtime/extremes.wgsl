// The greatest and the least of some numbers, as integers that sort as the numbers do.
// A NaN sorts beyond the infinities, so no float arithmetic is relied on.

struct Params {
  count: u32,
  halves: u32,  // 1 if a word holds two f16
  flip_positive: u32,
  flip_negative: u32,
}

// The same bytes twice: a software adapter takes little longer to load 16 words than one.
@group(0) @binding(0) var<storage, read> blocks: array<array<vec4u, 4>>;
@group(0) @binding(1) var<storage, read> words: array<u32>;
// The greatest key, then the greatest complement of one: a new buffer holds zeros.
@group(0) @binding(2) var<storage, read_write> found: array<atomic<u32>, 2>;
@group(0) @binding(3) var<uniform> p: Params;

var<private> greatest = vec4u();
var<private> complement = vec4u();

fn take(bits: vec4u) {
  let key = bits ^ select(vec4(p.flip_positive), vec4(p.flip_negative), bits >= vec4(0x80000000u));
  greatest = max(greatest, key);
  complement = max(complement, ~key);
}

// Only the top half of an f16's key is read.
fn take_words(bits: vec4u) {
  take(bits);
  take(bits << vec4(16u * p.halves));
}

fn most_of(v: vec4u) -> u32 { return max(max(v.x, v.y), max(v.z, v.w)); }

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) groups: vec3<u32>) {
  let whole = (p.count >> p.halves) / 16u;
  let share = whole / (groups.x * 64u) + 1u;
  for (var i = id.x * share; i < min((id.x + 1u) * share, whole); i++) {
    let block = blocks[i];
    take_words(block[0]);
    take_words(block[1]);
    take_words(block[2]);
    take_words(block[3]);
  }
  let rest = ((whole * 16u) << p.halves) + id.x;
  if (rest < p.count) {
    take(vec4(words[rest >> p.halves] << (16u * p.halves * (~rest & 1u))));
  }
  atomicMax(&found[0], most_of(greatest));
  atomicMax(&found[1], most_of(complement));
}
