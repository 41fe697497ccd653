{#
Variables: count (arrays x0, x1, ...); type; items (moves for each thread); lane_label (c or k, if four move together).
Labels: k, the joined axis of the output, and K, that of each array; b and c, the axes slower and faster than it.
#}
{% set width = 4 if lane_label else 1 %}
// Reads from whichever array holds this position on the joined axis.
fn fetch(at: Offsets, position: u32) -> {{ type | lanes(width) }} {
    var value = {{ type | lanes(width) }}();
    var within = position;
{% for array in range(count) %}
    if within < p.x{{ array }}_size_K { value = load_x{{ array }}(at.x{{ array }} + within * p.x{{ array }}_K); }
{% if not loop.last %}
    within -= p.x{{ array }}_size_K;
{% endif %}
{% endfor %}
    return value;
}

fn run(group: u32, thread: u32) {
    let first = (group * {{ threads * items }}u + thread) * {{ width }}u;
{% for item in range(items) %}
    let index{{ item }} = min(first + {{ item * threads * width }}u, p.count - {{ width }}u);
    let row{{ item }} = index{{ item }} / p.c;
    let at{{ item }} = along_c(along_k(along_b(origin(), row{{ item }} / p.k), row{{ item }} % p.k), index{{ item }} % p.c);
    let value{{ item }} = fetch(at{{ item }}, row{{ item }} % p.k);
{% endfor %}
{% for item in range(items) %}
    if first + {{ item * threads * width }}u < p.count { emit_out(at{{ item }}, value{{ item }}); }
{% endfor %}
}
