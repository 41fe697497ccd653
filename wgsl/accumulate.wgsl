{#
Variables: items (moves for each thread); how: "max" of i32, "sum" of 64-bit integers, or "float_sum" in fixed point;
local (the words of a workgroup's own sums, if the cells are so few that it can have them).
Labels: i, the values; K, the rows that their indices name, from row p.first of p.rows; R, copies of the cells, which
spare threads from queueing at one address; W, the two words of a sum.
#}
{% macro adder(name, words) %}
fn {{ name }}(cell: u32, addend: vec2<u32>) {
    let low = u32(atomicAdd(&{{ words }}[cell], i32(addend.x)));
    let high = addend.y + u32(low + addend.x < low);
    if high != 0u { atomicAdd(&{{ words }}[cell + 1u], i32(high)); }
}
{% endmacro %}
{{ adder("add_to_cell", "cells_data") }}
{% if local %}
var<workgroup> own_sums: array<atomic<i32>, {{ local }}>;

{{ adder("add_to_own", "own_sums") }}
// Sums p.turns values for each thread within the workgroup, and only then adds those sums to the cells.
fn run(group: u32, thread: u32) {
    for (var word = thread; word < {{ local }}u; word += {{ threads }}u) { atomicStore(&own_sums[word], 0); }
    workgroupBarrier();
    for (var turn = 0u; turn < p.turns; turn++) { visit((group * p.turns + turn) * {{ threads }}u + thread); }
    workgroupBarrier();
    for (var cell = 2u * thread; cell < {{ local }}u; cell += {{ 2 * threads }}u) {
        let sum = vec2(u32(atomicLoad(&own_sums[cell])), u32(atomicLoad(&own_sums[cell + 1u])));
        if !long_is_zero(sum) { add_to_cell(cell, sum); }
    }
}
{% else %}
// Combines each value into the cell that its index names.
fn run(group: u32, thread: u32) {
{% for item in range(items) %}
    visit(group * {{ threads * items }}u + thread + {{ item * threads }}u);
{% endfor %}
}
{% endif %}

fn visit(element: u32) {
    if element >= p.i { return; }
    let at = along_i(origin(), element);
    let index = read_indices(at);
    if !is_index(index, p.rows) {
{% if reports %}
        report_fault(index, p.rows);
{% endif %}
        return;
    }
    let row = index.x + (p.rows & index.y) - p.first;
    if row >= p.cells_size_K { return; }
{% if how == "max" %}
    let cell = at.cells + row * p.cells_K;
    let key = read_values(at);
    if atomicLoad(&cells_data[cell]) < key { atomicMax(&cells_data[cell], key); }
{% else %}
    let cell = at.cells + row * p.cells_K + ((element >> p.run_bits) & (p.cells_size_R - 1u)) * p.cells_R;
{% if how == "float_sum" %}
    let addend = to_fixed_point(read_values(at), load_tops(at.tops + row * p.tops_K), i32(p.addends));
{% else %}
    let addend = read_values(at);
{% endif %}
    add_to_{{ "own" if local else "cell" }}(cell, addend);
{% endif %}
}
