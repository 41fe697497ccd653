{#
Variables: type; items (moves for each thread); lane_label (the label that moves four at a time, if any); partial
(x is one window of the table, from row p.first of p.rows); reports (the indices have not been checked yet).
Labels: k, the indices; b and c, the axes slower and faster than those in the output; K, the axis that is indexed.
#}
{% set width = 4 if lane_label else 1 %}
fn offsets_of(index: u32) -> Offsets {
{% if lane_label == "k" %}
    return along_k(along_b(origin(), index / p.k), index % p.k);
{% else %}
    let row = index / p.c;
    return along_c(along_k(along_b(origin(), row / p.k), row % p.k), index % p.c);
{% endif %}
}

// Counted from the start of the window.
fn row_of(index: vec2<u32>) -> u32 { return index.x + (p.rows & index.y) - p.first; }

fn fetch(at: Offsets, index: vec2<u32>) -> {{ type | lanes(4 if lane_label == "c" else 1) }} {
    return load_x(at.x + min(row_of(index), p.x_size_K - 1u) * p.x_K);
}

// The first window writes every element; each later one replaces those that it holds.
fn is_written(index: vec2<u32>) -> bool { return (p.first == 0u) | (row_of(index) < p.x_size_K); }
{% if reports %}

fn check(index: vec2<u32>) {
    if !is_index(index, p.rows) { report_fault(index, p.rows); }
}
{% endif %}

fn run(group: u32, thread: u32) {
    let first = (group * {{ threads * items }}u + thread) * {{ width }}u;
{% for item in range(items) %}
    let at{{ item }} = offsets_of(min(first + {{ item * threads * width }}u, p.count - {{ width }}u));
    let index{{ item }} = read_indices(at{{ item }});
{% endfor %}
{% for item in range(items) %}
{% if lane_label == "k" %}
    let value{{ item }} = {{ type | lanes }}({% for lane in range(4) %}fetch(at{{ item }}, index{{ item }}[{{ lane }}]){{ ", " if not loop.last }}{% endfor %});
{% else %}
    let value{{ item }} = fetch(at{{ item }}, index{{ item }});
{% endif %}
{% endfor %}
{% for item in range(items) %}
    if first + {{ item * threads * width }}u < p.count{{ " && is_written(index%d)" % item if partial }} { emit_out(at{{ item }}, value{{ item }}); }
{% for lane in (["[0]", "[1]", "[2]", "[3]"] if lane_label == "k" else [""]) if reports %}
    check(index{{ item }}{{ lane }});
{% endfor %}
{% endfor %}
}
