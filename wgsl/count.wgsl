{# Variables: width (elements that move together), items (moves for each thread). Labels: i, every element. #}
// Gives each element its own position, counted from p.first.
fn run(group: u32, thread: u32) {
{% for item in range(items) %}
    visit((group * {{ threads * items }}u + thread + {{ item * threads }}u) * {{ width }}u);
{% endfor %}
}

fn visit(index: u32) {
    if index >= p.i { return; }
{% if width == 4 %}
    // The low bits are spelt out, so that a compiler sees what the four have in common.
    emit_out(along_i(origin(), index), vec4(i32((p.first + index) & ~3u)) | vec4(0, 1, 2, 3));
{% else %}
    emit_out(along_i(origin(), index), i32(p.first + index));
{% endif %}
}
