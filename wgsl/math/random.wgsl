{% set ROTATIONS = [[13, 15, 26, 6], [17, 29, 16, 24]] %}
// Threefry-2x32 with 20 rounds (Salmon and others, "Parallel random numbers: as easy as 1, 2, 3", 2011).
fn threefry(key: vec2<u32>, counter: vec2<u32>) -> vec2<u32> {
    let keys = vec3(key, key.x ^ key.y ^ 0x1bd11bdau);
    var x = counter + key;
{% for block in range(1, 6) %}
{% for rotation in ROTATIONS[(block - 1) % 2] %}
    x = mixed_words(x, {{ rotation }}u);
{% endfor %}
    x += vec2(keys[{{ block % 3 }}], keys[{{ (block + 1) % 3 }}] + {{ block }}u);
{% endfor %}
    return x;
}

fn mixed_words(x: vec2<u32>, rotation: u32) -> vec2<u32> {
    return vec2(x.x + x.y, ((x.y << rotation) | (x.y >> (32u - rotation))) ^ (x.x + x.y));
}

// The top 24 bits of one word of a seed's stream. Each counter gives two words.
fn random_digits(seed: vec2<u32>, stream: u32, position: u32) -> i32 {
    let words = threefry(seed, vec2(position >> 1u, stream));
    return i32(select(words.x, words.y, (position & 1u) != 0u) >> 8u);
}

fn random_fraction(seed: vec2<u32>, position: u32) -> f32 { return f32(random_digits(seed, 0u, position)) * 0x1p-24f; }

// The quantile at the middle of one of 2^24 equal parts.
fn random_normal(seed: vec2<u32>, position: u32) -> f32 {
    return {{ 2 ** 0.5 }} * inverse_error_function(f32(2 * random_digits(seed, 1u, position) - 0xffffff) * 0x1p-24f);
}
