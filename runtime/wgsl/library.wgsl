// The reference grammar's functions. WGSL's own may be far less accurate, and leave infinities and
// NaN open. A blank line ends each entry; a kernel gets only those that it uses.

// A call is no constant expression, so overflow and division by zero can't fail to compile.
fn from_bits(bits: u32) -> f32 { return bitcast<f32>(bits); }

fn const_i32(x: i32) -> i32 { return x; }

fn const_u32(x: u32) -> u32 { return x; }

fn infinity() -> f32 { return from_bits(0x7f800000u); }

fn not_a_number() -> f32 { return from_bits(0x7fc00000u); }

fn magnitude_bits(x: f32) -> u32 { return bitcast<u32>(x) & 0x7fffffffu; }

fn is_negative(x: f32) -> bool { return bitcast<i32>(x) < 0; }

fn with_sign_of(x: f32, model: f32) -> f32 {
  return from_bits(magnitude_bits(x) | (bitcast<u32>(model) & 0x80000000u));
}

fn isnan_f32(x: f32) -> bool { return magnitude_bits(x) > 0x7f800000u; }

fn isinf_f32(x: f32) -> bool { return magnitude_bits(x) == 0x7f800000u; }

fn is_finite(x: f32) -> bool { return magnitude_bits(x) < 0x7f800000u; }

// WGSL's division has no accuracy past 2^126, where the divisor's reciprocal may be flushed to zero.
fn quotient_f32(a: f32, b: f32) -> f32 {
  let scale = select(1.0, 0.25, magnitude_bits(b) > 0x7e800000u);
  return (a * scale) / (b * scale);
}

fn min_f32(a: f32, b: f32) -> f32 { return select(b, a, isnan_f32(a) | (!isnan_f32(b) & (a < b))); }

fn max_f32(a: f32, b: f32) -> f32 { return select(b, a, isnan_f32(a) | (!isnan_f32(b) & (a > b))); }

fn sign_f32(x: f32) -> f32 { return select(with_sign_of(1.0, x), x, isnan_f32(x) | (x == 0.0)); }

fn sign_u32(x: u32) -> u32 { return min(x, 1u); }

fn neg_u32(x: u32) -> u32 { return 0u - x; }

fn f32_to_i32(x: f32) -> i32 {
  let inside = i32(clamp(x, -2147483648.0, 2147483520.0));
  return select(select(inside, 2147483647, x >= 2147483648.0), 0, isnan_f32(x));
}

fn f32_to_u32(x: f32) -> u32 {
  let inside = u32(clamp(x, 0.0, 4294967040.0));
  return select(select(inside, 4294967295u, x >= 4294967296.0), 0u, isnan_f32(x));
}

fn floordiv_u32(a: u32, b: u32) -> u32 { return select(a / max(b, 1u), 0u, b == 0u); }

fn mod_u32(a: u32, b: u32) -> u32 { return a % max(b, 1u); }

fn floordiv_i32(a: i32, b: i32) -> i32 {
  let top = bitcast<u32>(abs(a));
  let bottom = bitcast<u32>(abs(b));
  let whole = bitcast<i32>(floordiv_u32(top, bottom));
  return select(whole, -whole - i32(mod_u32(top, bottom) != 0u), (a < 0) != (b < 0));
}

fn mod_i32(a: i32, b: i32) -> i32 { return select(a - b * floordiv_i32(a, b), 0, b == 0); }

// |x| = significand(x) * 2^exponent_of(x), with an integer significand below 2^24.
fn significand(x: f32) -> u32 {
  let bits = magnitude_bits(x);
  return (bits & 0x7fffffu) | select(0u, 0x800000u, bits >= 0x800000u);
}

fn exponent_of(x: f32) -> i32 { return max(i32(magnitude_bits(x) >> 23u), 1) - 150; }

fn scaled(x: f32, n: i32) -> f32 { return scaled_within(x, clamp(n, -252, 254)); }

// x * 2^power, in two steps, since 2^power itself may be out of range.
fn scaled_within(x: f32, power: i32) -> f32 {
  let first = power >> 1u;
  return x * from_bits(u32(first + 127) << 23u) * from_bits(u32(power - first + 127) << 23u);
}

// The exact remainder with the sign of a, by long division.
fn truncated_mod(a: f32, b: f32) -> f32 {
  if (!is_finite(a) | isnan_f32(b) | (magnitude_bits(b) == 0u)) { return not_a_number(); }
  if (magnitude_bits(a) < magnitude_bits(b)) { return a; }
  var rest = significand(a) % significand(b);
  for (var shift = exponent_of(a) - exponent_of(b); shift > 0; shift -= 8) {
    rest = (rest << u32(min(shift, 8))) % significand(b);
  }
  return with_sign_of(scaled(f32(rest), exponent_of(b)), a);
}

fn mod_f32(a: f32, b: f32) -> f32 {
  let rest = truncated_mod(a, b);
  return with_sign_of(select(rest, rest + b, (rest != 0.0) & ((rest < 0.0) != (b < 0.0))), b);
}

fn floordiv_f32(a: f32, b: f32) -> f32 {
  let rest = truncated_mod(a, b);
  let whole = round(quotient_f32(a - rest, b)) - f32((rest != 0.0) & ((rest < 0.0) != (b < 0.0)));
  return select(whole, a / b, b == 0.0);
}

// exp(r) - 1 for |r| <= 0.35, by a polynomial through Chebyshev's points.
fn expm1_near_zero(r: f32) -> f32 {
  let tail = fma(r, fma(r, 0.00139269181, 0.00836376702), 0.0416665502);
  return fma(r * r, fma(r, fma(r, tail, 0.166665734), 0.5), r);
}

// (m, n) with exp(x) = (1 + m) * 2^n, for a finite x.
fn exp_parts(x: f32) -> vec2<f32> {
  let n = round(x * 1.44269504);
  // ln 2 in two parts. The min changes no value, but keeps compilers from joining them again.
  return vec2(expm1_near_zero(fma(n, 2.12194440e-4, min(fma(n, -0.693359375, x), 1.0))), n);
}

fn exp_f32(x: f32) -> f32 {
  let parts = exp_parts(clamp(x, -110.0, 90.0));
  return select(scaled_within(1.0 + parts.x, i32(parts.y)), x, isnan_f32(x));
}

// (m, 2^n) with exp(-|x|) = (1 + m) * 2^n. Below the normal numbers, and for NaN, 2^n is 0.
fn decay_parts(x: f32) -> vec2<f32> {
  let parts = exp_parts(-from_bits(min(magnitude_bits(x), 0x42b00000u))); // 88.0
  return vec2(parts.x, from_bits(bitcast<u32>(i32(parts.y) + 127) << 23u));
}

// exp(-|x|), and 0 for NaN.
fn decay(x: f32) -> f32 {
  let parts = decay_parts(x);
  return (1.0 + parts.x) * parts.y;
}

// 2^(whole + x), where whole is an integer.
fn exp2_of_sum(whole: f32, x: f32) -> f32 {
  let n = round(x);
  return scaled(1.0 + expm1_near_zero((x - n) * 0.693147181), i32(clamp(whole + n, -300.0, 300.0)));
}

fn exp2_f32(x: f32) -> f32 {
  return select(exp2_of_sum(0.0, clamp(x, -300.0, 300.0)), x, isnan_f32(x));
}

fn expm1_f32(x: f32) -> f32 { return select(exp_f32(x) - 1.0, expm1_near_zero(x), abs(x) < 0.35); }

// log(1 + x) for -0.3 <= x <= 0.42, as 2 atanh(x / (2 + x)).
fn log1p_near_zero(x: f32) -> f32 {
  let h = 1.0 / (2.0 + x);
  let z = x * h * x * h;
  return x * (2.0 * h) * (1.0 + z * (1.0 / 3.0 + z * (0.2 + z * (1.0 / 7.0 + z / 9.0))));
}

// (log m, e) with |x| = m * 2^e and m near 1.
fn log_parts(x: f32) -> vec2<f32> {
  let bits = bitcast<u32>(f32(significand(x)));
  let e = (i32(bits) - 0x3f3504f3) >> 23u; // 0x3f3504f3 is sqrt(1/2)
  let m = from_bits(bits - (bitcast<u32>(e) << 23u));
  return vec2(log1p_near_zero(m - 1.0), f32(e + exponent_of(x)));
}

fn log_or_special(x: f32, usual: f32) -> f32 {
  let positive = select(x, usual, is_finite(x));
  return select(select(positive, not_a_number(), is_negative(x)), -infinity(), magnitude_bits(x) == 0u);
}

fn log_f32(x: f32) -> f32 {
  let parts = log_parts(x);
  return log_or_special(x, parts.x + parts.y * 0.693147181);
}

fn log2_f32(x: f32) -> f32 {
  let parts = log_parts(x);
  return log_or_special(x, parts.x * 1.44269504 + parts.y);
}

fn log10_f32(x: f32) -> f32 { return log_f32(x) * 0.434294482; }

fn log1p_f32(x: f32) -> f32 { return select(log_f32(1.0 + x), log1p_near_zero(x), abs(x) < 0.3); }

fn pow_f32(a: f32, b: f32) -> f32 {
  if ((b == 0.0) | (a == 1.0)) { return 1.0; }
  if (isnan_f32(a) | isnan_f32(b)) { return not_a_number(); }
  let is_whole = floor(b) == b;
  if (!is_whole & (a < 0.0) & is_finite(a)) { return not_a_number(); }
  var size = 1.0;
  if (is_whole & (b > 0.0) & (b < 8.0)) { // exact wherever the result can be
    let n = u32(b);
    let square = a * a;
    size = select(1.0, a, (n & 1u) != 0u) * select(1.0, square, (n & 2u) != 0u);
    size *= select(1.0, square * square, n >= 4u);
  } else if ((magnitude_bits(a) == 0u) | isinf_f32(a) | (abs(b) > 1e30)) {
    size = select(select(0.0, infinity(), (abs(a) > 1.0) == (b > 0.0)), 1.0, a == -1.0);
  } else {
    let parts = log_parts(a);
    let high = from_bits(bitcast<u32>(b) & 0xfffff000u); // so that high * e is exact
    let whole = round(high * parts.y);
    let rest = fma(high, parts.y, -whole) + fma(b - high, parts.y, b * (parts.x * 1.44269504));
    size = exp2_of_sum(whole, rest);
  }
  let is_odd = is_whole & (floor(b * 0.5) != b * 0.5);
  return with_sign_of(size, select(1.0, a, is_odd));
}

fn sigmoid_f32(x: f32) -> f32 {
  let small = decay(x);
  return select(select(1.0, small, x < 0.0) / (1.0 + small), x, isnan_f32(x));
}

// log(1 + e) is 2 atanh(e / (2 + e)), whose series is short for e <= 1.
fn softplus_f32(x: f32) -> f32 {
  let small = decay(x);
  let h = 2.0 / (2.0 + small);
  let z = 0.25 * (small * h) * (small * h);
  let tail = 1.0 / 7.0 + z * (1.0 / 9.0 + z * (1.0 / 11.0 + z * (1.0 / 13.0)));
  let rest = small * h * (1.0 + z * (1.0 / 3.0 + z * (0.2 + z * tail)));
  return select(select(x, 0.0, x < 0.0) + rest, x, isnan_f32(x));
}

fn tanh_f32(x: f32) -> f32 {
  let parts = decay_parts(2.0 * x);
  let t = select((1.0 + parts.x) * parts.y - 1.0, parts.x, parts.y == 1.0);
  return select(with_sign_of(t / (t + 2.0), x), x, isnan_f32(x));
}

// exp(|x|) / 2, which is finite for a little longer than exp(|x|).
fn half_exp(x: f32) -> f32 {
  let root = exp_f32(0.5 * abs(x));
  return scaled(root, -1) * root;
}

fn sinh_f32(x: f32) -> f32 {
  let t = expm1_f32(abs(x));
  return with_sign_of(select(0.5 * (t + t / (t + 1.0)), half_exp(x), abs(x) > 10.0), x);
}

fn cosh_f32(x: f32) -> f32 { return half_exp(x) + 0.25 / half_exp(x); }

fn asinh_f32(x: f32) -> f32 {
  let a = abs(x);
  let usual = log1p_f32(a + a * a / (1.0 + sqrt(1.0 + a * a)));
  return with_sign_of(select(usual, log_f32(a) + 0.693147181, a > 1e8), x);
}

fn acosh_f32(x: f32) -> f32 {
  let usual = log1p_f32(x - 1.0 + sqrt((x - 1.0) * (x + 1.0)));
  return select(select(usual, log_f32(x) + 0.693147181, x > 1e8), not_a_number(), x < 1.0);
}

fn atanh_f32(x: f32) -> f32 {
  let a = abs(x);
  return select(with_sign_of(0.5 * log1p_f32(2.0 * a / (1.0 - a)), x), not_a_number(), a > 1.0);
}

// Taylor's series near zero, else formula 7.1.26 of Abramowitz and Stegun.
fn erf_f32(x: f32) -> f32 {
  let z = x * x;
  let tail = 0.1 + z * (-1.0 / 42.0 + z * (1.0 / 216.0 - z / 1320.0));
  let near = 1.12837917 * x * (1.0 + z * (-1.0 / 3.0 + z * tail));
  let t = 1.0 / (1.0 + 0.3275911 * abs(x));
  let fit = 0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429)));
  return select(with_sign_of(1.0 - t * fit * decay(z), x), near, (z < 0.25) | isnan_f32(x));
}

// (sin x, cos x). The angle is reduced in 64-bit fixed point, so large ones stay accurate.
fn sin_and_cos(x: f32) -> vec2<f32> {
  var per_turn = array(0u, 0x28be60dbu, 0x9391054au, 0x7f09d5f4u, 0x7d4d3770u, 0x36d8a566u, 0x4f10e410u); // 1 / (2 pi)
  let start = u32(clamp(exponent_of(x) + 32, 0, 159));
  let words = vec3(per_turn[start / 32u], per_turn[start / 32u + 1u], per_turn[start / 32u + 2u]);
  let window = (words.xy << vec2(start % 32u)) | ((words.yz >> vec2(1u)) >> vec2(31u - start % 32u));
  let m = significand(x);
  let cross_term = (m & 0xffffu) * (window.y >> 16u) + (((m & 0xffffu) * (window.y & 0xffffu)) >> 16u);
  let middle = (m >> 16u) * (window.y & 0xffffu) + (cross_term & 0xffffu);
  let turns = m * window.x + (m >> 16u) * (window.y >> 16u) + (cross_term >> 16u) + (middle >> 16u);
  let is_small = abs(x) < 0.78;
  let quarter = select((turns + 0x20000000u) >> 30u, 0u, is_small);
  let rest = f32(bitcast<i32>(turns - (quarter << 30u))) + f32(m * window.y) * 0x1p-32f;
  let r = select(rest * (6.28318531 * 0x1p-32f), abs(x), is_small);
  let z = r * r;
  let s = r + r * z * (-1.0 / 6.0 + z * (1.0 / 120.0 + z * (-1.0 / 5040.0 + z / 362880.0)));
  let c = 1.0 + z * (-0.5 + z * (1.0 / 24.0 + z * (-1.0 / 720.0 + z / 40320.0)));
  let turned = select(vec2(s, c), vec2(c, -s), (quarter & 1u) != 0u) * select(1.0, -1.0, quarter > 1u);
  return select(vec2(not_a_number()), turned * vec2(with_sign_of(1.0, x), 1.0), is_finite(x));
}

fn sin_f32(x: f32) -> f32 { return sin_and_cos(x).x; }

fn cos_f32(x: f32) -> f32 { return sin_and_cos(x).y; }

fn tan_f32(x: f32) -> f32 {
  let both = sin_and_cos(x);
  return both.x / both.y;
}

// Halves the angle once, then sums Taylor's series.
fn atan2_f32(y: f32, x: f32) -> f32 {
  let low = min(abs(x), abs(y));
  let high = max(abs(x), abs(y));
  let ratio = select(select(quotient_f32(low, high), 1.0, low == high), 0.0, high == 0.0);
  let h = 1.0 / (1.0 + sqrt(1.0 + ratio * ratio));
  let z = ratio * h * ratio * h;
  let tail = 1.0 / 9.0 + z * (-1.0 / 11.0 + z * (1.0 / 13.0 - z / 15.0));
  var angle = ratio * (2.0 * h) * (1.0 + z * (-1.0 / 3.0 + z * (0.2 + z * (-1.0 / 7.0 + z * tail))));
  angle = select(angle, 1.57079633 - angle, abs(y) > abs(x));
  angle = select(angle, 3.14159265 - angle, is_negative(x));
  return select(with_sign_of(angle, y), not_a_number(), isnan_f32(x) | isnan_f32(y));
}

fn atan_f32(x: f32) -> f32 { return atan2_f32(x, 1.0); }

fn asin_f32(x: f32) -> f32 { return atan2_f32(x, sqrt((1.0 - x) * (1.0 + x))); }

fn acos_f32(x: f32) -> f32 { return atan2_f32(sqrt((1.0 - x) * (1.0 + x)), x); }
