// 64-bit integers, as their low and high words. A "long" is signed and a "ulong" is not; most arithmetic suits both.
fn long_from_int(x: i32) -> vec2<u32> { return vec2(u32(x), u32(x >> 31u)); }

fn long_is_negative(a: vec2<u32>) -> bool { return a.y >= 0x80000000u; }

fn long_is_zero(a: vec2<u32>) -> bool { return (a.x | a.y) == 0u; }

fn long_add(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return vec2(a.x + b.x, a.y + b.y + u32(a.x + b.x < a.x)); }

fn long_subtract(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return vec2(a.x - b.x, a.y - b.y - u32(a.x < b.x)); }

fn long_negate(a: vec2<u32>) -> vec2<u32> { return long_subtract(vec2(0u), a); }

fn long_abs(a: vec2<u32>) -> vec2<u32> { return select(a, long_negate(a), long_is_negative(a)); }

// The whole product of two words, from those of their halves.
fn wide_product(a: u32, b: u32) -> vec2<u32> {
    let lowest = (a & 0xffffu) * (b & 0xffffu);
    let middle = (a >> 16u) * (b & 0xffffu) + (lowest >> 16u);
    let other = (a & 0xffffu) * (b >> 16u) + (middle & 0xffffu);
    return vec2(a * b, (a >> 16u) * (b >> 16u) + (middle >> 16u) + (other >> 16u));
}

fn long_multiply(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return wide_product(a.x, b.x) + vec2(0u, a.x * b.y + a.y * b.x); }

fn ulong_less(a: vec2<u32>, b: vec2<u32>) -> bool { return select(a.y < b.y, a.x < b.x, a.y == b.y); }

fn long_less(a: vec2<u32>, b: vec2<u32>) -> bool { return select(i32(a.y) < i32(b.y), a.x < b.x, a.y == b.y); }

fn ulong_min(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return select(a, b, ulong_less(b, a)); }

fn ulong_max(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return select(a, b, ulong_less(a, b)); }

fn long_min(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return select(a, b, long_less(b, a)); }

fn long_max(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return select(a, b, long_less(a, b)); }

// Shifts count modulo 64. The bits that change words move in two steps, because a word cannot shift by 32.
fn long_shift_left(a: vec2<u32>, by: u32) -> vec2<u32> {
    let within = by & 31u;
    let moved = vec2(a.x << within, (a.y << within) | ((a.x >> 1u) >> (31u - within)));
    return select(moved, vec2(0u, moved.x), (by & 32u) != 0u);
}

fn ulong_shift_right(a: vec2<u32>, by: u32) -> vec2<u32> {
    let within = by & 31u;
    let moved = vec2((a.x >> within) | ((a.y << 1u) << (31u - within)), a.y >> within);
    return select(moved, vec2(moved.y, 0u), (by & 32u) != 0u);
}

fn long_shift_right(a: vec2<u32>, by: u32) -> vec2<u32> {
    let signs = vec2(u32(i32(a.y) >> 31u));
    return ulong_shift_right(a ^ signs, by) ^ signs;
}

fn long_leading_zeros(a: vec2<u32>) -> u32 { return select(countLeadingZeros(a.y), 32u + countLeadingZeros(a.x), a.y == 0u); }

// The quotient in .xy and the remainder in .zw. A divisor of 0 gives zeros.
fn ulong_division(a: vec2<u32>, b: vec2<u32>) -> vec4<u32> {
    if long_is_zero(b) { return vec4(0u); }
    if (a.y | b.y) == 0u { return vec4(a.x / b.x, 0u, a.x % b.x, 0u); }
    var quotient = vec2(0u);
    var rest = a;
    for (var place = i32(long_leading_zeros(b)) - i32(long_leading_zeros(a)); place >= 0; place--) {
        let part = long_shift_left(b, u32(place));
        let fits = !ulong_less(rest, part);
        rest = select(rest, long_subtract(rest, part), fits);
        quotient = long_add(quotient, quotient) | vec2(u32(fits), 0u);
    }
    return vec4(quotient, rest);
}

// As in C, the quotient is rounded toward zero.
fn long_division(a: vec2<u32>, b: vec2<u32>) -> vec4<u32> {
    let sizes = ulong_division(long_abs(a), long_abs(b));
    let quotient = select(sizes.xy, long_negate(sizes.xy), long_is_negative(a ^ b));
    return vec4(quotient, select(sizes.zw, long_negate(sizes.zw), long_is_negative(a)));
}

// As in Python, the quotient is rounded down.
fn long_floor_division(a: vec2<u32>, b: vec2<u32>) -> vec4<u32> {
    let cut = long_division(a, b);
    let lower = vec4(long_subtract(cut.xy, vec2(1u, 0u)), long_add(cut.zw, b));
    return select(cut, lower, long_is_negative(a ^ b) & !long_is_zero(cut.zw));
}

fn ulong_floor_division(a: vec2<u32>, b: vec2<u32>) -> vec4<u32> { return ulong_division(a, b); }

fn ulong_power(base: vec2<u32>, exponent: vec2<u32>) -> vec2<u32> {
    var result = vec2(1u, 0u);
    var factor = base;
    for (var bits = exponent; !long_is_zero(bits); bits = ulong_shift_right(bits, 1u)) {
        result = select(result, long_multiply(result, factor), (bits.x & 1u) != 0u);
        factor = long_multiply(factor, factor);
    }
    return result;
}

// A negative exponent gives the truncated quotient.
fn long_power(base: vec2<u32>, exponent: vec2<u32>) -> vec2<u32> {
    let vanishes = long_is_negative(exponent) & any(long_abs(base) != vec2(1u, 0u));
    return select(ulong_power(base, long_abs(exponent)), vec2(0u), vanishes);
}

// Rounds once, to nearest even. The rounding is done here because WGSL leaves that of its own conversions open.
fn ulong_to_float(a: vec2<u32>) -> f32 {
    let zeros = long_leading_zeros(a);
    let top = long_shift_left(a, zeros);
    let dropped = (top.y & 0xffu) | u32(top.x != 0u);
    let digits = (top.y >> 8u) + u32(dropped + ((top.y >> 8u) & 1u) > 0x80u);
    return bitcast<f32>(select(((189u - zeros) << 23u) + digits, 0u, zeros == 64u));
}

// Integers and floats meet in float64, as in NumPy. These keys are in its order: its bits, with float32's exponent.
fn ulong_wide_key(a: vec2<u32>) -> vec2<u32> {
    let zeros = long_leading_zeros(a);
    let top = long_shift_left(a, zeros);
    let carry = u32((top.x & 0x7ffu) + ((top.x >> 11u) & 1u) > 0x400u);
    return select(long_add(ulong_shift_right(top, 11u), vec2(carry, (189u - zeros) << 20u)), vec2(0u), zeros == 64u);
}

fn long_wide_key(a: vec2<u32>) -> vec2<u32> { return select(ulong_wide_key(a), long_negate(ulong_wide_key(long_abs(a))), long_is_negative(a)); }

fn float_wide_key(x: f32) -> vec2<u32> { return long_shift_left(long_from_int(order_key(x)), 29u); }

fn long_to_float(a: vec2<u32>) -> f32 { return bitcast<f32>(bitcast<u32>(ulong_to_float(long_abs(a))) | (a.y & 0x80000000u)); }

// The whole part of |x|, which must be below 2^64.
fn whole_part(x: f32) -> vec2<u32> {
    let exponent = (bitcast<u32>(x) >> 23u) & 0xffu;
    let top = vec2(0u, (bitcast<u32>(x) << 8u) | 0x80000000u);
    return select(ulong_shift_right(top, 190u - exponent), vec2(0u), exponent < 127u);
}

// NaN and floats out of range give what x86-64 gives: here the least long.
fn long_from_float(x: f32) -> vec2<u32> {
    let whole = select(whole_part(x), long_negate(whole_part(x)), bitcast<i32>(x) < 0);
    return select(whole, vec2(0u, 0x80000000u), (bitcast<u32>(x) & 0x7fffffffu) >= 0x5f000000u);
}

fn ulong_from_float(x: f32) -> vec2<u32> {
    let bits = bitcast<u32>(x);
    let large = select(whole_part(x), vec2(0u), bits >= 0x5f800000u);
    return select(long_from_float(x), large, (bits >= 0x5f000000u) & (bits <= 0x7f800000u));
}
