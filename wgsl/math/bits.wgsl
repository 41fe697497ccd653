fn from_bits(bits: u32) -> f32 { return bitcast<f32>(bits); }

// A zero that is known only at run time.
fn hidden_zero() -> f32 { return from_bits(p.zero); }

// Metal compiles as if no float were infinite or NaN, and drops code that it can see to use one. Browsers reject them.
fn hidden_constant(bits: u32) -> f32 { return from_bits(bits ^ bitcast<u32>(hidden_zero())); }

fn infinity() -> f32 { return hidden_constant(0x7f800000u); }

fn minus_infinity() -> f32 { return hidden_constant(0xff800000u); }

fn not_a_number() -> f32 { return hidden_constant(0x7fc00000u); }

// The same compiler would take max(x, this) for x.
fn lowest_float() -> f32 { return hidden_constant(0xff7fffffu); }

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

fn is_finite(x: f32) -> bool { return magnitude_bits(x) < 0x7f800000u; }

fn has_sign(x: f32) -> bool { return bitcast<i32>(x) < 0; }

// False for -0.0 and NaN.
fn is_negative(x: f32) -> bool { return bitcast<u32>(x) - 0x80000001u < 0x7f800000u; }

fn neither_nan(a: f32, b: f32) -> bool { return max(magnitude_bits(a), magnitude_bits(b)) <= 0x7f800000u; }

fn keep_nan(x: f32, y: f32) -> f32 { return select(y, x, is_nan(x)); }

fn times_sign_of(y: f32, x: f32) -> f32 { return from_bits(bitcast<u32>(y) ^ (bitcast<u32>(x) & 0x80000000u)); }

// Integers in the order of the floats, denormals included, with both zeros as 0.
fn float_rank(x: f32) -> i32 { return select(i32(magnitude_bits(x)), -i32(magnitude_bits(x)), has_sign(x)); }

// Integers in the order of the floats, turned so that -infinity is the least and NaNs of either sign are greatest.
// An integer maximum of these keeps NaN, at half the cost of testing for it.
fn rising_key(x: f32) -> i32 { return mirror_negatives(bitcast<i32>(x)) - 0x7fffff; }

fn from_rising_key(key: i32) -> f32 { return bitcast<f32>(mirror_negatives(key + 0x7fffff)); }

// The same for a minimum: infinity is the greatest, and NaNs are least.
fn falling_key(x: f32) -> i32 { return mirror_negatives(bitcast<i32>(x)) + 0x7fffff; }

fn from_falling_key(key: i32) -> f32 { return bitcast<f32>(mirror_negatives(key - 0x7fffff)); }

fn mirror_negatives(bits: i32) -> i32 { return bits ^ ((bits >> 31u) & 0x7fffffff); }

// Two of these multiply without rounding.
fn top_12_bits(x: f32) -> f32 { return from_bits(bitcast<u32>(x) & 0xfffff000u); }

// An exact difference that has cancelled ends in a zero bit. Clearing that bit keeps a compiler from regrouping it.
fn settled(x: f32) -> f32 { return from_bits(bitcast<u32>(x) & 0xfffffffeu); }

// x, if `zero` is a float parameter that holds 0.0. No compiler can know that, so none can simplify across this.
fn hidden(x: f32, zero: f32) -> f32 { return from_bits(bitcast<u32>(x) | bitcast<u32>(zero)); }

// |x| as an integer and the power of two that it is multiplied by.
fn integer_parts(x: f32) -> vec2<i32> {
    let bits = i32(magnitude_bits(x));
    let biased = max(bits >> 23u, 1);
    return vec2(bits - ((biased - 1) << 23u), biased - 150);
}

// In two steps, so that the exponent may lie outside a float's own range.
fn times_power_of_two(x: f32, exponent: i32) -> f32 {
    let whole = clamp(exponent, -252, 254);
    let part = whole >> 1u;
    return (x * from_bits(u32(part + 127) << 23u)) * from_bits(u32(whole - part + 127) << 23u);
}
