{#
Rounds activations to signed bytes for gemm/bytes.wgsl. A thread takes one block of 32 from one row of `a`.
`words` is [word, row]. `blocks` is [block, 2, row]: each block's unit, and the total of its bytes.
Variables: width (elements of a that are read together); ragged (whether a row may end within a block);
interleaved (whether a word takes every other element of eight, as masking a word of 4-bit codes gives them).
#}
fn run(group: u32, thread: u32) {
    let index = group * {{ threads }}u + thread;
    let block = index / p.m;
    let row = index - block * p.m;
    if block >= p.blocks_size_K { return; }
    let start = along_m(origin(), row);
    var largest = vec4(0u);
{% for quad in range(8) %}
    let x{{ quad }} = four_at(start, block * 32u + {{ 4 * quad }}u);
    largest = max(largest, bitcast<vec4<u32>>(x{{ quad }}) & vec4(0x7fffffffu));
{% endfor %}
    // The floor keeps the unit and its reciprocal among the normal floats.
    let top = max(max(max(largest.x, largest.y), max(largest.z, largest.w)), bitcast<u32>(0x1p-110f));
    let unit = from_bits(top) * (1.0 / 127.0);
    var total = 0.0;
{% for pair in range(4) %}
{% set low, high = "bytes%d" % (2 * pair), "bytes%d" % (2 * pair + 1) %}
    let {{ low }} = round(x{{ 2 * pair }} * (1.0 / unit));
    let {{ high }} = round(x{{ 2 * pair + 1 }} * (1.0 / unit));
    total += dot({{ low }} + {{ high }}, vec4(1.0));
    put_word(row, block * 8u + {{ 2 * pair }}u, {{ "vec4(%s.xz, %s.xz)" % (low, high) if interleaved else low }});
    put_word(row, block * 8u + {{ 2 * pair + 1 }}u, {{ "vec4(%s.yw, %s.yw)" % (low, high) if interleaved else high }});
{% endfor %}
    let place = start.blocks + block * p.blocks_K + row;
    // No byte can stand for NaN or infinity, so either makes its row's results NaN.
    store_blocks(place, select(unit, not_a_number(), top >= 0x7f800000u));
    store_blocks(place + p.blocks_T, total);
}

fn four_at(row: Offsets, k: u32) -> vec4<f32> {
{% if width == 4 %}
    let four = read_a(along_k(row, min(k, p.k - 4u)));
{% else %}
    let four = vec4({% for lane in range(4) %}read_a(along_k(row, min(k + {{ lane }}u, p.k - 1u))){{ ", " if not loop.last }}{% endfor %});
{% endif %}
    return {{ "select(vec4(0.0), four, k + vec4(0u, 1u, 2u, 3u) < vec4(p.k))" if ragged else "four" }};
}

fn put_word(row: u32, word: u32, bytes: vec4<f32>) {
    let parts = (vec4<i32>(bytes) & vec4(255)) << vec4(0u, 8u, 16u, 24u);
    store_words(origin().words + word * p.words_K + row, parts.x | parts.y | parts.z | parts.w);
}
