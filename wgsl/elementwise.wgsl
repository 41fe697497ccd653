{# Variables: width (elements that move together), items (moves for each thread). Labels: i, every element. #}
// Evaluates an expression at every element. All loads come before any store, so they overlap.
fn run(group: u32, thread: u32) {
    let first = (group * {{ threads * items }}u + thread) * {{ width }}u;
{% for item in range(items) %}
    let index{{ item }} = first + {{ item * threads * width }}u;
    let at{{ item }} = along_i(origin(), min(index{{ item }}, p.i - {{ width }}u));
    let value{{ item }} = read_out(at{{ item }});
{% endfor %}
{% for item in range(items) %}
    if index{{ item }} < p.i { store_out(at{{ item }}.out, value{{ item }}); }
{% endfor %}
}
