{#
Variables: items (moves for each thread); how: "max" of i32, "sum" of 64-bit integers, or "float_sum" in fixed point.
Labels: i, the values; K, the rows that their indices name, from row p.first of p.rows; R, copies of the cells, which
spare threads from queueing at one address; W, the two words of a sum.
#}
// Combines each value into the cell that its index names.
fn run(group: u32, thread: u32) {
{% for item in range(items) %}
    visit(group * {{ threads * items }}u + thread + {{ item * threads }}u);
{% endfor %}
}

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
    let low = u32(atomicAdd(&cells_data[cell], i32(addend.x)));
    let high = addend.y + u32(low + addend.x < low);
    if high != 0u { atomicAdd(&cells_data[cell + 1u], i32(high)); }
{% endif %}
}
