{% from "math/polynomial.wgsl" import polynomial %}
{% set LN2, LOG2E = 0.6931471805599453, 1.4426950408889634 %}
// exp(x) * 2^shift. The error of WGSL's exp grows with x, so whole powers of two are taken out first.
fn shifted_exponential(x: f32, shift: i32) -> f32 {
    let bounded = clamp(x, -120.0, 120.0);
    let twos = round(bounded * {{ LOG2E }});
    let left = settled(bounded - twos * 0.693359375) + twos * 2.1219444e-4;
    return keep_nan(x, times_power_of_two(exp(left), i32(twos) + shift));
}

fn exponential(x: f32) -> f32 { return shifted_exponential(x, 0); }

fn exponential_minus_one(x: f32) -> f32 {
    let series = x * ({{ polynomial("x", [1, 1 / 2, 1 / 6, 1 / 24, 1 / 120, 1 / 720, 1 / 5040, 1 / 40320]) }});
    return select(exponential(x) - 1.0, series, magnitude_bits(x) < 0x3f000000u);
}

// (t, e) such that |x| = (1 + t) * 2^e exactly, with 1 + t between sqrt(1/2) and sqrt(2).
fn logarithm_parts(x: f32) -> vec2<f32> {
    let parts = integer_parts(x);
    let bits = bitcast<i32>(f32(parts.x));
    let twos = (bits - 0x3f3504f3) >> 23u;
    return vec2(bitcast<f32>(bits - (twos << 23u)) - 1.0, f32(twos + parts.y));
}

// log(1 + t) - t for such a t, from the series of 2 atanh(s).
fn logarithm_tail(t: f32) -> f32 {
    let s = t / (2.0 + t);
    let s2 = s * s;
    return s * (s2 * ({{ polynomial("s2", [2 / 3, 2 / 5, 2 / 7, 2 / 9]) }}) - t);
}

// `finite`, unless x is zero, negative or not finite.
fn logarithm_or_limit(x: f32, finite: f32) -> f32 {
    let special = select(select(x, minus_infinity(), !is_nonzero(x)), not_a_number(), is_negative(x));
    return select(special, finite, bitcast<u32>(x) - 1u < 0x7f7fffffu);
}

fn logarithm_from_parts(x: f32, parts: vec2<f32>) -> f32 { return logarithm_or_limit(x, parts.y * {{ LN2 }} + (parts.x + logarithm_tail(parts.x))); }

fn logarithm(x: f32) -> f32 { return logarithm_from_parts(x, logarithm_parts(x)); }

fn logarithm_of_one_plus(x: f32) -> f32 {
    let result = logarithm_from_parts(1.0 + x, select(logarithm_parts(1.0 + x), vec2(x, 0.0), abs(x) < 0.25));
    return select(x, result, is_nonzero(x));
}

fn binary_logarithm(x: f32) -> f32 {
    let parts = logarithm_parts(x);
    return logarithm_or_limit(x, parts.y + (parts.x + logarithm_tail(parts.x)) * {{ LOG2E }});
}

// A result within a rounding of a whole number is that number, so that powers of ten have exact logarithms.
fn decimal_logarithm(x: f32) -> f32 {
    let parts = logarithm_parts(x);
    let rough = parts.y * 0.30102999566398120 + (parts.x + logarithm_tail(parts.x)) * 0.43429448190325182;
    return logarithm_or_limit(x, select(rough, round(rough), abs(rough - round(rough)) < 1.3e-7 * abs(rough)));
}

fn logarithm_of_sum(a: f32, b: f32) -> f32 {
    let larger = max_or_nan(a, b);
    let excess = select(0.0, logarithm_of_one_plus(exponential(-abs(a - b))), is_finite(a) & is_finite(b));
    return select(larger, larger + excess, is_finite(larger));
}

// |x|^y for a finite, nonzero x. y * log2|x| needs more than 24 bits, so its large terms are exact products.
fn magnitude_power(x: f32, y: f32) -> f32 {
    let parts = logarithm_parts(x);
    let t = top_12_bits(parts.x);
    let product = t * 1.4423828125;
    let leading = top_12_bits(product);
    let trailing = (product - leading) + t * 3.1222839e-4 + (parts.x - t + logarithm_tail(parts.x)) * {{ LOG2E }};
    let large = top_12_bits(y) * vec2(parts.y, leading);
    let whole = round(large);
    let left = large - whole;
    let small = left.x + left.y + (y - top_12_bits(y)) * (parts.y + leading) + y * trailing;
    let twos = clamp(whole.x + whole.y + round(small), -300.0, 300.0);
    return times_power_of_two(exp2(small - round(small)), i32(twos));
}

fn float_power(x: f32, y: f32) -> f32 {
    // Past 2^40 every exponent is even and gives 0, 1 or infinity.
    let exponent = clamp(y, -0x1p40f, 0x1p40f);
    let whole = floor(exponent) == exponent;
    if whole & (bitcast<u32>(y) < 0x41800000u) {
        // Below 16, multiplying is quicker and keeps 3^2 exact.
        let square = x * x;
        let fourth = square * square;
        let wanted = (vec4(u32(y)) & vec4(1u, 2u, 4u, 8u)) != vec4(0u);
        let factors = select(vec4(1.0), vec4(x, square, fourth, fourth * fourth), wanted);
        return factors.x * factors.y * factors.z * factors.w;
    }
    let is_usual = (bitcast<u32>(x) - 0x00800000u < 0x7f000000u) & (magnitude_bits(y) < 0x53800000u);
    if is_usual & (bitcast<u32>(y) == 0x3f000000u) { return sqrt(x); }
    let magnitude = magnitude_power(x, exponent);
    if is_usual { return magnitude; }
    let limit = select(0.0, infinity(), is_nonzero(x) != has_sign(y));
    let size = select(limit, magnitude, is_nonzero(x) & is_finite(x));
    let odd = whole & (floor(0.5 * exponent) != 0.5 * exponent);
    let undefined = !neither_nan(x, y) | (is_negative(x) & is_finite(x) & !whole);
    let result = select(select(size, times_sign_of(size, x), odd), not_a_number(), undefined);
    return select(result, 1.0, (bitcast<u32>(x) == 0x3f800000u) | !is_nonzero(y));
}

fn hyperbolic_sine(x: f32) -> f32 {
    let x2 = x * x;
    let series = x * ({{ polynomial("x2", [1, 1 / 6, 1 / 120, 1 / 5040]) }});
    let grown = shifted_exponential(abs(x), -1);
    return select(times_sign_of(grown - 0.25 / grown, x), series, magnitude_bits(x) < 0x3f000000u);
}

fn hyperbolic_cosine(x: f32) -> f32 {
    let grown = shifted_exponential(abs(x), -1);
    return grown + 0.25 / grown;
}

// Metal's own tanh overflows past 44.
fn hyperbolic_tangent(x: f32) -> f32 {
    let x2 = x * x;
    let series = x * ({{ polynomial("x2", [1, -1 / 3, 2 / 15, -17 / 315, 62 / 2835]) }});
    let far = times_sign_of(1.0 - 2.0 / (exp(2.0 * min(abs(x), 15.0)) + 1.0), x);
    return keep_nan(x, select(far, series, magnitude_bits(x) < 0x3e800000u));
}

// Past 1e9 the square would soon overflow, and the result is log(2x) to the last bit.
fn area_sine(x: f32) -> f32 {
    let size = abs(x);
    let excess = select(size + x * x / (1.0 + sqrt(1.0 + x * x)), size, size > 1e9);
    return times_sign_of(logarithm_of_one_plus(excess) + select(0.0, {{ LN2 }}, size > 1e9), x);
}

fn area_cosine(x: f32) -> f32 {
    let t = x - 1.0;
    let excess = select(t + sqrt(t * (x + 1.0)), x, x > 1e9);
    return select(not_a_number(), logarithm_of_one_plus(excess) + select(0.0, {{ LN2 }}, x > 1e9), is_at_most(1.0, x));
}

fn area_tangent(x: f32) -> f32 {
    let inside = 0.5 * logarithm_of_one_plus(2.0 * abs(x) / (1.0 - abs(x)));
    return within_unit_interval(x, inside);
}

// For an odd function with poles at -1 and 1, and no value beyond them.
fn within_unit_interval(x: f32, size: f32) -> f32 {
    let outside = select(not_a_number(), infinity(), magnitude_bits(x) == 0x3f800000u);
    return times_sign_of(select(outside, size, magnitude_bits(x) < 0x3f800000u), x);
}
