{#
Variables: type; items (moves for each thread); lane_label (the label that moves four at a time, if any); partial
(x is one window of the table, from row p.first of p.rows).
Labels: k, the indices; b and c, the axes slower and faster than those in the output; K, the axis that is indexed.
#}
{% set loaded = "vec4<%s>" % type if lane_label == "c" else type %}
{% set width = 4 if lane_label else 1 %}
fn offsets_of(index: u32) -> Offsets {
{% if lane_label == "k" %}
    return along_k(along_b(origin(), index / p.k), index % p.k);
{% else %}
    let row = index / p.c;
    return along_c(along_k(along_b(origin(), row / p.k), row % p.k), index % p.c);
{% endif %}
}

fn row_of(index: i32) -> u32 { return u32(index) + select(0u, p.rows, index < 0); }

// A GPU cannot raise, so an index that is out of range reads nothing outside x and gives {{ "NaN" if type == "f32" else "zero" }}.
fn fetch(at: Offsets, index: i32) -> {{ loaded }} {
    let row = row_of(index) - p.first;
    let value = load_x(at.x + min(row, p.x_size_K - 1u) * p.x_K);
    return select({{ loaded }}({{ "not_a_number()" if type == "f32" }}), value, row < p.x_size_K);
}

// The first window writes every element; each later one replaces those that it holds.
fn is_written(index: i32) -> bool { return (p.first == 0u) | (row_of(index) - p.first < p.x_size_K); }

fn run(group: u32, thread: u32) {
    let first = (group * {{ threads * items }}u + thread) * {{ width }}u;
{% for item in range(items) %}
    let at{{ item }} = offsets_of(min(first + {{ item * threads * width }}u, p.count - {{ width }}u));
    let index{{ item }} = read_indices(at{{ item }});
{% endfor %}
{% for item in range(items) %}
{% if lane_label == "k" %}
    let value{{ item }} = vec4({% for lane in "xyzw" %}fetch(at{{ item }}, index{{ item }}.{{ lane }}){{ ", " if not loop.last }}{% endfor %});
{% else %}
    let value{{ item }} = fetch(at{{ item }}, index{{ item }});
{% endif %}
{% endfor %}
{% for item in range(items) %}
    if first + {{ item * threads * width }}u < p.count{{ " && is_written(index%d)" % item if partial }} { emit_out(at{{ item }}, value{{ item }}); }
{% endfor %}
}
