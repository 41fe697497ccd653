fn is_equal(a: f32, b: f32) -> bool { return neither_nan(a, b) & (float_rank(a) == float_rank(b)); }

fn is_less(a: f32, b: f32) -> bool { return neither_nan(a, b) & (float_rank(a) < float_rank(b)); }

fn is_at_most(a: f32, b: f32) -> bool { return neither_nan(a, b) & (float_rank(a) <= float_rank(b)); }

// An integer that sorts as the float does, with NaN above everything and the two zeros equal.
fn order_key(x: f32) -> i32 { return select(float_rank(x), 0x7f800001, is_nan(x)); }

fn sign_of(x: f32) -> f32 { return keep_nan(x, f32(clamp(float_rank(x), -1, 1))); }

// A GPU may flush a negative denormal to zero before it rounds.
fn round_down(x: f32) -> f32 { return select(floor(x), -1.0, bitcast<u32>(x) - 0x80000001u < 0x00800000u); }

fn round_up(x: f32) -> f32 { return select(ceil(x), 1.0, bitcast<u32>(x) - 1u < 0x00800000u); }

fn square_root(x: f32) -> f32 { return select(select(sqrt(x), x, !is_finite(x)), not_a_number(), is_negative(x)); }

fn inverse_square_root(x: f32) -> f32 {
    let root = select(inverseSqrt(x), times_sign_of(infinity(), x), !is_nonzero(x));
    return select(root, not_a_number(), is_negative(x) | is_nan(x));
}

// C's fmod, by long division. WGSL's % rounds the quotient first, so 1e9 % 7 may be 64.
fn exact_remainder(a: f32, b: f32) -> f32 {
    if !is_finite(a) | is_nan(b) | !is_nonzero(b) { return not_a_number(); }
    if magnitude_bits(a) < magnitude_bits(b) { return a; }
    let dividend = integer_parts(a);
    let divisor = integer_parts(b);
    var left = u32(dividend.x);
    var places = u32(dividend.y - divisor.y);
    loop {
        let shift = min(places, 8u);
        left = (left << shift) % u32(divisor.x);
        places -= shift;
        if places == 0u { break; }
    }
    return times_sign_of(times_power_of_two(f32(left), divisor.y), a);
}

fn float_modulo(a: f32, b: f32) -> f32 {
    let left = exact_remainder(a, b);
    return select(times_sign_of(0.0, b), select(left, left + b, has_sign(a) != has_sign(b)), is_nonzero(left));
}

// Even a quotient of zero has a sign.
fn signed_as_quotient(size: f32, a: f32, b: f32) -> f32 { return times_sign_of(times_sign_of(from_bits(magnitude_bits(size)), a), b); }

fn float_floor_divide(a: f32, b: f32) -> f32 {
    let left = exact_remainder(a, b);
    let below = is_nonzero(left) & (has_sign(a) != has_sign(b));
    return select(a / b, signed_as_quotient(round((a - left) / b) - f32(below), a, b), is_nonzero(b));
}

// Signed % acts as unsigned on some drivers, so the remainder comes from the quotient.
fn integer_floor_divide(a: i32, b: i32) -> i32 {
    let quotient = a / b;
    return select(quotient - i32((quotient * b != a) & ((a ^ b) < 0)), 0, b == 0);
}

fn integer_modulo(a: i32, b: i32) -> i32 { return select(a - integer_floor_divide(a, b) * b, 0, b == 0); }

// A negative exponent gives the truncated quotient.
fn integer_power(base: i32, exponent: i32) -> i32 {
    var result = 1u;
    var factor = u32(base);
    for (var bits = u32(abs(exponent)); bits != 0u; bits >>= 1u) {
        result *= select(1u, factor, (bits & 1u) != 0u);
        factor *= factor;
    }
    return select(i32(result), 0, (exponent < 0) & (abs(base) != 1));
}

// WGSL's conversion saturates at a value that differs between drivers. NaN and floats out of range give what x86-64 gives.
fn int_from_float(x: f32) -> i32 { return select(i32(x), -2147483647 - 1, magnitude_bits(x) >= 0x4f000000u); }

// Whether an int64 names an element of an axis, counting from its end if it is negative.
fn is_index(index: vec2<u32>, size: u32) -> bool {
    let from_start = long_add(index, vec2(select(0u, size, long_is_negative(index)), 0u));
    return (from_start.y == 0u) & (from_start.x < size);
}

// A count as two shifts, since one cannot move all 64 bits out.
fn long_shifts(count: vec2<u32>) -> vec2<u32> { return select(vec2(63u, 1u), vec2(count.x, 0u), ulong_less(count, vec2(64u, 0u))); }

// a - b as a float, even where it would overflow 64 bits.
fn long_gap(a: vec2<u32>, b: vec2<u32>, is_less: bool) -> f32 {
    return ulong_to_float(select(long_subtract(a, b), long_subtract(b, a), is_less)) * select(1.0, -1.0, is_less);
}

fn hypotenuse(a: f32, b: f32) -> f32 {
    let longer = max(magnitude_bits(a), magnitude_bits(b));
    let shorter = min(magnitude_bits(a), magnitude_bits(b));
    let twos = i32(longer >> 23u) - 127;
    let legs = vec2(times_power_of_two(a, -twos), times_power_of_two(b, -twos));
    let finite = times_power_of_two(sqrt(dot(legs, legs)), twos);
    // An infinite leg outweighs even a NaN.
    let special = from_bits(select(longer, shorter, shorter == 0x7f800000u));
    return select(finite, special, (longer >= 0x7f800000u) | (shorter == 0u));
}

// Of floats of any width, whose sign is the bit given.
fn next_bits(x: f32, toward: f32, bits: u32, sign_bit: u32) -> u32 {
    let neighbour = select(bits - 1u, bits + 1u, is_less(x, toward) != has_sign(x));
    return select(select(1u, sign_bit + 1u, has_sign(toward)), neighbour, is_nonzero(x));
}

fn unless_there(next: f32, x: f32, toward: f32) -> f32 { return select(not_a_number(), select(next, toward, is_equal(x, toward)), neither_nan(x, toward)); }

fn next_float(x: f32, toward: f32) -> f32 { return unless_there(from_bits(next_bits(x, toward, bitcast<u32>(x), 0x80000000u)), x, toward); }

fn next_half(x: f32, toward: f32) -> f32 { return unless_there(unpack2x16float(next_bits(x, toward, half_bits(x), 0x8000u)).x, x, toward); }

// Each is measured from the nearer end, so that both ends are exact.
fn evenly_spaced(first: f32, last: f32, step: f32, all_steps: u32, index: u32) -> f32 {
    let is_early = index <= all_steps - index;
    let steps = select(all_steps - index, index, is_early);
    let end = select(last, first, is_early);
    return select(end + f32(steps) * select(-step, step, is_early), end, steps == 0u);
}
