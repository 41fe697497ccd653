{# Variables: type (of the keys), items (moves for each thread), side. Labels: t, the sorted table; i, what is sought. #}
{% import "sort/merging.wgsl" as merging with context %}
{{ merging.comparison() }}
// Counts the table's keys that come before each one sought. A thread's searches advance together, so their loads overlap.
fn run(group: u32, thread: u32) {
{% for item in range(items) %}
    let index{{ item }} = group * {{ threads * items }}u + thread + {{ item * threads }}u;
    let at{{ item }} = along_i(origin(), min(index{{ item }}, p.i - 1u));
    let key{{ item }} = read_sought(at{{ item }});
    var found{{ item }} = 0u;
{% endfor %}
    for (var left = p.t + 1u; left > 1u; left -= left >> 1u) {
{% for item in range(items) %}
        found{{ item }} += select(0u, left >> 1u, comes_before(found{{ item }} + (left >> 1u) - 1u, key{{ item }}));
{% endfor %}
    }
{% for item in range(items) %}
    if index{{ item }} < p.i { emit_out(at{{ item }}, i32(found{{ item }})); }
{% endfor %}
}

fn comes_before(index: u32, key: {{ type }}) -> bool {
    let entry = read_table(along_t(origin(), index));
    return {{ "precedes(entry, key)" if side == "left" else "!precedes(key, entry)" }};
}
