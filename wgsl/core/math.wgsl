{# Scalar functions that any expression may call. Compilers may assume that no NaN exists, so NaN is found by its bits. #}
// Bits pass through a function because browsers reject an infinite or NaN constant.
fn from_bits(bits: u32) -> f32 { return bitcast<f32>(bits); }

fn infinity() -> f32 { return from_bits(0x7f800000u); }

fn minus_infinity() -> f32 { return from_bits(0xff800000u); }

fn not_a_number() -> f32 { return from_bits(0x7fc00000u); }

fn magnitude_bits(x: f32) -> u32 { return bitcast<u32>(x) & 0x7fffffffu; }

fn is_nan(x: f32) -> bool { return magnitude_bits(x) > 0x7f800000u; }

fn is_nonzero(x: f32) -> bool { return magnitude_bits(x) != 0u; }

fn max_or_nan(a: f32, b: f32) -> f32 { return select(max(a, b), not_a_number(), max(magnitude_bits(a), magnitude_bits(b)) > 0x7f800000u); }

fn min_or_nan(a: f32, b: f32) -> f32 { return select(min(a, b), not_a_number(), max(magnitude_bits(a), magnitude_bits(b)) > 0x7f800000u); }

// Rounds to nearest even by hand: WGSL leaves both the rounding and the overflow of its own conversions open.
fn half_bits(x: f32) -> u32 {
    let size = magnitude_bits(x);
    let normal = min((size - 0x38000000u + 0xfffu + ((size >> 13u) & 1u)) >> 13u, 0x7c00u);
    let subnormal = u32(round(abs(x) * 0x1p24f));
    let finite = select(normal, subnormal, size < 0x38800000u);
    return select(finite, 0x7e00u, size > 0x7f800000u) | ((bitcast<u32>(x) >> 16u) & 0x8000u);
}

fn round_to_half(x: f32) -> f32 { return unpack2x16float(half_bits(x)).x; }
