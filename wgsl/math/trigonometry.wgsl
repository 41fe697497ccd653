{% from "math/polynomial.wgsl" import polynomial %}
{% set PI = 3.141592653589793 %}
{# The binary fraction of 1 / (2 pi), after one word of zeros. #}
{% set TURNS_PER_RADIAN = [0, 0x28be60db, 0x9391054a, 0x7f09d5f4, 0x7d4d3770, 0x36d8a566, 0x4f10e410, 0x7f9458ea] %}
// The high word of a * b, for a below 2^24.
fn high_product(a: u32, b: u32) -> u32 {
    let middle = (a & 0xffffu) * (b >> 16u) + (((a & 0xffffu) * (b & 0xffffu)) >> 16u);
    return (a >> 16u) * (b >> 16u) + (middle >> 16u) + (((middle & 0xffffu) + (a >> 16u) * (b & 0xffffu)) >> 16u);
}

// |x| / (2 pi) less its whole turns, as a 64-bit fraction (Payne and Hanek's reduction). |x| is at least 1.
fn fraction_of_turn(x: f32) -> vec2<u32> {
    let parts = vec2<u32>(integer_parts(x) + vec2(0, 32));
    var words = vec4({% for word in TURNS_PER_RADIAN[:4] %}{{ "%#xu" % word }}{{ ", " if not loop.last }}{% endfor %});
    if parts.y >= 32u {
{% for first in range(1, 5) %}
        words = select(words, vec4({% for word in TURNS_PER_RADIAN[first:first + 4] %}{{ "%#xu" % word }}{{ ", " if not loop.last }}{% endfor %}), parts.y >= {{ 32 * first }}u);
{% endfor %}
    }
    let shift = parts.y & 31u;
    let window = (words.xyz << vec3(shift)) | ((words.yzw >> vec3(1u)) >> vec3(31u - shift));
    let lowest = u32(f32(parts.x) * f32(window.z) * 0x1p-32f);
    let low = parts.x * window.y + lowest;
    return vec2(parts.x * window.x + high_product(parts.x, window.y) + u32(low < lowest), low);
}

fn cosine_and_sine(x: f32) -> vec2<f32> {
    // pi / 2 in three parts, the first two so short that their multiples are exact (Cody and Waite's reduction).
    let count = round(abs(x) * {{ 2 / PI }});
    var angle = settled(settled(abs(x) - count * 1.57080078125) - count * -4.454399459064007e-06) - count * -5.56443168e-11;
    var quarters = u32(count) & 3u;
    if abs(x) > 256.0 {
        let turn = fraction_of_turn(x);
        quarters = (turn.x + 0x20000000u) >> 30u;
        // Both words are read as signed, so that a small negative angle keeps its digits.
        let high = bitcast<i32>(turn.x - (quarters << 30u) + (turn.y >> 31u));
        angle = (f32(high) + f32(bitcast<i32>(turn.y)) * 0x1p-32f) * {{ 2 * PI / 2 ** 32 }};
    }
    let a2 = angle * angle;
    let near = vec2(
        {{ polynomial("a2", [1, -1 / 2, 1 / 24, -1 / 720, 1 / 40320]) }},
        angle * ({{ polynomial("a2", [1, -1 / 6, 1 / 120, -1 / 5040, 1 / 362880]) }}),
    );
    let turned = select(near, vec2(-near.y, near.x), (quarters & 1u) != 0u) * select(1.0, -1.0, quarters >= 2u);
    return select(vec2(not_a_number()), vec2(turned.x, times_sign_of(turned.y, x)), is_finite(x));
}

fn tangent(x: f32) -> f32 {
    let point = cosine_and_sine(x);
    return point.y / point.x;
}

// The angle of the point (x, y), folded by symmetry into the first sixteenth of a turn.
fn angle_of(y: f32, x: f32) -> f32 {
    let sizes = vec2(magnitude_bits(x), magnitude_bits(y));
    let ratio = from_bits(min(sizes.x, sizes.y)) / from_bits(max(sizes.x, sizes.y));
    let slope = select(ratio, f32(sizes.x != 0u), sizes.x == sizes.y);
    let steep = slope > 0.41421356;
    let t = select(slope, (slope - 1.0) / (slope + 1.0), steep);
    let t2 = t * t;
    var angle = t * ({{ polynomial("t2", [1, -1 / 3, 1 / 5, -1 / 7, 1 / 9, -1 / 11, 1 / 13, -1 / 15]) }});
    angle += select(0.0, {{ PI / 4 }}, steep);
    angle = select(angle, {{ PI / 2 }} - angle, sizes.y > sizes.x);
    angle = select(angle, {{ PI }} - angle, has_sign(x));
    return select(not_a_number(), times_sign_of(angle, y), neither_nan(x, y));
}

fn other_leg(x: f32) -> f32 { return square_root((1.0 - x) * (1.0 + x)); }
