{#
The end of winograd.wgsl's last transform. It also reads the convolution's own operands: image, whose C, H and W are the
channels and pixels under an output channel, and weight, with C, U and V.
#}
var<private> outputs: array<f32, {{ side * side }}>;

fn cell(at: Offsets, corner: vec2<u32>, row: u32, column: u32) -> f32 { return load_source(at.source + (row * {{ size }}u + column) * p.source_A); }

fn finish(at: Offsets, number: u32, value: f32) { outputs[number] = value; }

fn store_tile(at: Offsets, corner: vec2<u32>) {
    let margin = {{ "cell(at, corner, %du, 0u)" % size if has_margin else "0.0" }};
    var total = abs(margin);
{% for output in range(side * side) %}
    total += abs(outputs[{{ output }}]);
{% endfor %}
    if is_negative(margin) || !is_finite(total) { convolve_tile(at, corner); }
{% for output in range(side * side) %}
    store_output(at, corner + vec2({{ output % side }}u, {{ output // side }}u), outputs[{{ output }}]);
{% endfor %}
}

fn store_output(at: Offsets, place: vec2<u32>, value: f32) {
    if all(place < vec2(p.j, p.i)) { emit_out(along_j(along_i(at, place.y), place.x), value); }
}

// Each pass takes one row of the filter for one channel. More would cost every thread registers that few need.
fn convolve_tile(at: Offsets, corner: vec2<u32>) {
    outputs = array<f32, {{ side * side }}>();
    // Negative coordinates wrap, so one comparison finds both edges.
    let first = corner - vec2(p.left, p.top);
{% for column in range(size) %}
    let column{{ column }} = line_at(first.x + {{ column }}u, p.image_size_W, p.image_W);
{% endfor %}
    for (var down = 0u; down < {{ taps | length }}u; down++) {
{% for row in range(side) %}
        let row{{ row }} = line_at(first.y + down + {{ row }}u, p.image_size_H, p.image_H);
{% endfor %}
        for (var channel = 0u; channel < p.image_size_C; channel++) {
            let pixels = at.image + channel * p.image_C;
{% for tap in taps %}
            let weight{{ tap }} = load_weight(at.weight + channel * p.weight_C + down * p.weight_U + {{ tap }}u * p.weight_V);
{% endfor %}
{% for row in range(side) %}
           {%+ for column in range(size) %} let pixel{{ row }}_{{ column }} = pixel_at(pixels, row{{ row }}, column{{ column }});{% endfor +%}
{% for column in range(side) %}
            outputs[{{ row * side + column }}] +={% for tap in taps %}{{ " +" if tap }} weight{{ tap }} * pixel{{ row }}_{{ column + tap }}{% endfor %};
{% endfor %}
{% endfor %}
        }
    }
}

// A row or a column of the image, or of its padding.
struct Line { offset: u32, is_inside: bool }

fn line_at(place: u32, count: u32, stride: u32) -> Line { return Line(select(0u, place * stride, place < count), place < count); }

fn pixel_at(pixels: u32, row: Line, column: Line) -> f32 {
    return select(hidden_zero(), load_image(pixels + row.offset + column.offset), row.is_inside & column.is_inside);
}
