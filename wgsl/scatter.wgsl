{#
Variables: items (moves for each thread); width (elements that move together); claimed (see claim.wgsl).
Labels: k, the indices; t, the rows of the target that they name, from row p.first; b and c, its slower and faster axes.
#}
// Stores each value in the row that its index names. A negative index was out of range, and has been reported.
fn run(group: u32, thread: u32) {
{% for item in range(items) %}
    visit((group * {{ threads * items }}u + thread + {{ item * threads }}u) * {{ width }}u);
{% endfor %}
}

fn visit(element: u32) {
    if element >= p.count { return; }
    let line = element / p.c;
    let index = line % p.k;
    let at = along_c(along_k(along_b(origin(), line / p.k), index), element % p.c);
    let row = u32(read_rows(at)) - p.first;
    if row >= p.t { return; }
{% if claimed %}
    if load_claims(row) != i32(index) || load_claims(p.t) != 0 { return; }
{% endif %}
    store_out(along_t(at, row).out, read_values(at));
}
