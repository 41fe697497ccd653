{#
Variables: clears (the first of the two passes).
Labels: k, the indices; W, a cell for each row of the window that starts at p.first, and a last one for any bad index.
#}
{% if clears %}
// Resets the cells that the second pass will use, and leaves the rest, which may be far more.
fn run(group: u32, thread: u32) {
    let index = group * {{ threads }}u + thread;
    if index == 0u { atomicStore(&claims_data[p.claims_size_W - 1u], 0); }
    if index >= p.k { return; }
    let row = u32(read_rows(along_k(origin(), index))) - p.first;
    if row < p.claims_size_W - 1u { atomicStore(&claims_data[row], 0); }
}
{% else %}
// Of the indices that name one row, the last gets to write it, as in NumPy.
fn run(group: u32, thread: u32) {
    let index = group * {{ threads }}u + thread;
    if index >= p.k { return; }
    let named = read_rows(along_k(origin(), index));
    if named < 0 { atomicStore(&claims_data[p.claims_size_W - 1u], 1); }
    let row = u32(named) - p.first;
    if row < p.claims_size_W - 1u { atomicMax(&claims_data[row], i32(index)); }
}
{% endif %}
