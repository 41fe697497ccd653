{# Variables: items (moves for each thread). Labels: i, every element. #}
// Evaluates an expression at every element, and reports a value for which a condition does not hold.
fn run(group: u32, thread: u32) {
{% for item in range(items) %}
    visit(group * {{ threads * items }}u + thread + {{ item * threads }}u);
{% endfor %}
}

fn visit(index: u32) {
    if index >= p.i { return; }
    let at = along_i(origin(), index);
    if !read_holds(at) { report_fault(read_value(at), p.limit); }
    emit_out(at);
}
