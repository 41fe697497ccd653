{#
Variables: packs (the first of the two passes), width (elements of the mask that move together), items.
Labels: i, the mask in the first pass and the result in the second; w, the words, each a bit for 32 of the mask.
#}
{% if packs %}
fn run(group: u32, thread: u32) {
    let number = group * {{ threads }}u + thread;
    if number >= p.w { return; }
    var word = 0u;
{% for bit in range(0, 32, width) %}
    word |= bits_at(32u * number + {{ bit }}u) << {{ bit }}u;
{% endfor %}
    emit_words(along_w(origin(), number), i32(word));
    emit_counts(along_w(origin(), number), i32(countOneBits(word)));
}

fn bits_at(index: u32) -> u32 {
    let flags = read_mask(along_i(origin(), min(index, p.i - {{ width }}u)));
    return select(0u, {{ "dot(vec4<u32>(flags), vec4(1u, 2u, 4u, 8u))" if width == 4 else "u32(flags)" }}, index < p.i);
}
{% else %}
// Each set bit writes its position, after those before it. The result starts at the p.first-th, and ends with -1s.
fn run(group: u32, thread: u32) {
    let total = read_ends(along_w(origin(), p.w - 1u)).x;
{% for item in range(items) %}
    visit(group * {{ threads * items }}u + thread + {{ item * threads }}u, total);
{% endfor %}
}

fn visit(position: u32, total: u32) {
    if position < p.i && p.first + position >= total { emit_out(along_i(origin(), position), -1); }
    if (position >> 5u) >= p.w { return; }
    let at = along_w(origin(), position >> 5u);
    let onward = u32(read_words(at)) >> (position & 31u);
    let rank = read_ends(at).x - countOneBits(onward) - p.first;
    if (onward & 1u) != 0u && rank < p.i { emit_out(along_i(origin(), rank), i32(position)); }
}
{% endif %}
