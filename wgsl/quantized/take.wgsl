{#
Variables: quantization; items (moves for each thread); reports (the indices have not been checked yet).
Labels: i, the indices; k, the columns. The weight is one window of the table, from row p.first of p.rows.
#}
{% set per_word = 32 // quantization.bits %}
// Looks up rows of a quantised table.
{% include "quantized/weights.wgsl" %}

fn run(group: u32, thread: u32) {
{% for item in range(items) %}
    visit(group * {{ threads * items }}u + thread + {{ item * threads }}u);
{% endfor %}
}

fn visit(element: u32) {
    if element >= p.i * p.k { return; }
    let k = element % p.k;
    let at = along_k(along_i(origin(), element / p.k), k);
    let index = read_indices(at);
{% if reports %}
    if !is_index(index, p.rows) { report_fault(index, p.rows); }
{% endif %}
    let row = index.x + (p.rows & index.y) - p.first;
    let last = p.b_size_P * {{ quantization.panel }}u - 1u;
    // The first window writes every element; each later one replaces those that it holds.
    if p.first != 0u && row > last { return; }
    let four = outputs_at(at, min(row, last) & ~3u);
    let words = words_of(four, k / {{ per_word }}u) >> vec4(k % {{ per_word }}u * {{ quantization.bits }}u);
    let values = values_of(words, 0u) * scales_of(four, k / p.block_size) + offsets_of(four, k / p.block_size);
    emit_out(at, values[row % 4u]);
}
