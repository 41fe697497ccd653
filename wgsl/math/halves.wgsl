{#
Functions of float16 values, whose results are rounded to float16. They need only 11 bits, over a narrow range, and the
full ones would take longer than the memory does. Each is tested at every float16. The tables are least-squares fits.
#}
{% from "math/polynomial.wgsl" import polynomial %}
{% set PI = 3.141592653589793 %}
// For a function that is odd, infinite at infinity, and x itself to 13 bits below 1/64.
fn odd_from_size(x: f32, size: f32) -> f32 { return select(x, times_sign_of(size, x), magnitude_bits(x) - 0x3c800000u < 0x43000000u); }

// size - count * pi. The first two parts of pi have 8 bits, so their products are exact.
fn less_half_turns(size: f32, count: f32) -> f32 {
    return settled(settled(size - count * 3.140625) - count * 0.00096893310546875) + count * 1.2795156863e-6;
}

// The sine of an angle within a quarter turn, negated if `flips` is odd; NaN unless x is finite.
fn flipped_sine(x: f32, angle: f32, flips: u32) -> f32 {
    let a2 = angle * angle;
    let sine = angle * ({{ polynomial("a2", [0.999999, -0.16665506, 0.0083113051, -0.0001846998]) }});
    return select(not_a_number(), from_bits(bitcast<u32>(sine) ^ (flips << 31u)), is_finite(x));
}

fn half_sine(x: f32) -> f32 {
    let count = round(abs(x) * {{ 1 / PI }});
    return times_sign_of(flipped_sine(x, less_half_turns(abs(x), count), u32(count)), x);
}

fn half_cosine(x: f32) -> f32 {
    let count = floor(abs(x) * {{ 1 / PI }});
    return flipped_sine(x, -less_half_turns(abs(x), count + 0.5), u32(count));
}

// Lambert's continued fraction, within an eighth of a turn.
fn half_tangent(x: f32) -> f32 {
    let quarters = round(abs(x) * {{ 2 / PI }});
    let angle = less_half_turns(abs(x), 0.5 * quarters);
    let a2 = angle * angle;
    let near = vec2(angle * (105.0 - 10.0 * a2), 105.0 + a2 * (a2 - 45.0));
    let turned = select(near, vec2(-near.y, near.x), (u32(quarters) & 1u) != 0u);
    return select(not_a_number(), times_sign_of(turned.x / turned.y, x), is_finite(x));
}

// Of |x|, which is at most 1.
fn first_arc_cosine(x: f32) -> f32 {
    let size = abs(x);
    return sqrt(1.0 - size) * ({{ polynomial("size", [1.5707961, -0.21458309, 0.088730385, -0.048695213, 0.026693676, -0.010963357, 0.0022351435]) }});
}

fn half_arc_sine(x: f32) -> f32 {
    return select(not_a_number(), odd_from_size(x, {{ PI / 2 }} - first_arc_cosine(x)), magnitude_bits(x) <= 0x3f800000u);
}

fn half_arc_cosine(x: f32) -> f32 {
    let angle = first_arc_cosine(x);
    return select(not_a_number(), select(angle, {{ PI }} - angle, has_sign(x)), magnitude_bits(x) <= 0x3f800000u);
}

fn half_exponential_minus_one(x: f32) -> f32 {
    return keep_nan(x, select(exp(clamp(x, -12.0, 12.0)) - 1.0, x * (1.0 + 0.5 * x), abs(x) < 0x1p-7f));
}

fn half_hyperbolic_sine(x: f32) -> f32 {
    let grown = exp(min(abs(x), 12.0));
    return odd_from_size(x, 0.5 * (grown - 1.0 / grown));
}

fn half_area_sine(x: f32) -> f32 { return odd_from_size(x, log(abs(x) + sqrt(x * x + 1.0))); }

fn half_area_cosine(x: f32) -> f32 {
    let special = select(not_a_number(), x - 1.0, (bitcast<u32>(x) == 0x3f800000u) | (bitcast<u32>(x) == 0x7f800000u));
    return select(special, log(x + sqrt(x * x - 1.0)), bitcast<u32>(x) - 0x3f800001u < 0x3fffffffu);
}

fn half_area_tangent(x: f32) -> f32 {
    let size = abs(x);
    return within_unit_interval(x, select(0.5 * log((1.0 + size) / (1.0 - size)), size, size < 0x1p-6f));
}

// log(1 + x), for a finite x above -1.
fn short_logarithm_of_one_plus(x: f32) -> f32 { return select(log(1.0 + x), x * (1.0 - 0.5 * x), abs(x) < 0x1p-7f); }

fn half_logarithm_of_one_plus(x: f32) -> f32 { return select(x, logarithm_or_limit(1.0 + x, short_logarithm_of_one_plus(x)), is_nonzero(x)); }

fn half_soft_plus(x: f32, beta: f32, threshold: f32) -> f32 {
    let z = x * beta;
    let curve = (max(z, 0.0) + short_logarithm_of_one_plus(exp(-min(abs(z), 120.0)))) / beta;
    return keep_nan(z, select(curve, x, z > threshold));
}

// The float16 next to 1 has w below 7.
fn half_inverse_error_function(x: f32) -> f32 {
    let w = -log(1.0 - x * x);
    let ratio = {{ polynomial("w", [0.88622693, 0.23181738, 0.012144705, -0.0029000517, 9.1054301e-05, 1.8257652e-05, -1.3180691e-06]) }};
    return within_unit_interval(x, abs(x) * ratio);
}

fn half_power(x: f32, y: f32) -> f32 {
    // Whole exponents are multiplied out, so that they round as a product does.
    if (bitcast<u32>(x) - 1u < 0x7f7fffffu) & (magnitude_bits(y) < 0x42800000u) & (floor(y) != y) {
        return exp2(clamp(y * log2(x), -30.0, 30.0));
    }
    return float_power(x, y);
}

// Below 256, a quotient of two float16s that is not whole is further from being so than a GPU's division errs.
fn has_short_quotient(a: f32, b: f32) -> bool { return (magnitude_bits(a) < magnitude_bits(256.0 * b)) & is_finite(b); }

fn short_floor_divide(a: f32, b: f32) -> f32 {
    let rough = a / b;
    return floor(rough * from_bits(select(0x3f800008u, 0x3f7ffff0u, has_sign(rough))));
}

fn half_floor_divide(a: f32, b: f32) -> f32 {
    if has_short_quotient(a, b) { return signed_as_quotient(short_floor_divide(a, b), a, b); }
    return float_floor_divide(a, b);
}

fn half_modulo(a: f32, b: f32) -> f32 {
    if has_short_quotient(a, b) { return times_sign_of(abs(a - short_floor_divide(a, b) * b), b); }
    return float_modulo(a, b);
}
