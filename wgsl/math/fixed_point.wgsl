// Floats as 64-bit integers, which atomics can add, and whose sum does not depend on their order. `top` is the
// magnitude_bits of the largest addend, and `count` is how many there may be.
fn spare_bits(count: i32) -> u32 { return countLeadingZeros(u32(count)) + 7u; }

// Beside an infinity nothing else matters, so the two words then count the infinities of each sign.
fn to_fixed_point(x: f32, top: i32, count: i32) -> vec2<u32> {
    if top >= 0x7f800000 { return vec2<u32>(vec2(bitcast<u32>(x)) == vec2(0x7f800000u, 0xff800000u)); }
    let parts = integer_parts(x);
    let smaller_by = u32(min(max(top >> 23u, 1) - 150 - parts.y, 63));
    let doubled = ulong_shift_right(long_shift_left(vec2(u32(parts.x), 0u), spare_bits(count) + 1u), smaller_by);
    let size = ulong_shift_right(long_add(doubled, vec2(1u, 0u)), 1u);
    return select(size, long_negate(size), has_sign(x));
}

fn plus_fixed_point(x: f32, sum: vec2<u32>, top: i32, count: i32) -> f32 {
    let finite = times_power_of_two(long_to_float(sum), max(top >> 23u, 1) - 150 - i32(spare_bits(count)));
    let infinite = select(infinity(), minus_infinity(), sum.y != 0u);
    let special = select(infinite, not_a_number(), (top > 0x7f800000) | all(sum != vec2(0u)));
    return select(x + select(finite, special, top >= 0x7f800000), x, top == 0);
}
