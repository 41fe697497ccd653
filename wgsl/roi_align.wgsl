{#
Variables: how ("mean" or "max"); channels_last; width (channels that move together).
Labels: k boxes, c channels, y and x bins; N, Y and X in the images; F, a box's five fields.
#}
{% set value = "f32" | lanes(width) %}
// A bin's samples along one axis: `count` of them, `step` apart, the first `offset` past cell `base`.
struct Samples { base: f32, offset: f32, step: f32, count: u32 }

// The two cells around a sample, and their weights.
struct Taps { offsets: vec2<u32>, weights: vec2<f32>, inside: bool }

fn corner(at: Offsets, field: u32) -> f32 {
    return hidden(load_boxes(at.boxes + field * p.boxes_F) * from_bits(p.spatial_scale), from_bits(p.zero)) - from_bits(p.shift);
}

fn samples_of(first: f32, last: f32, bin: u32, bins: u32) -> Samples {
    let size = refined_quotient(max(last - first, from_bits(p.least_size)), f32(bins));
    let count = select(u32(clamp(ceil(size), 0.0, 0x1p30f)), p.sampling_ratio, p.sampling_ratio != 0u);
    let step = refined_quotient(size, f32(max(count, 1u)));
    return Samples(floor(first), (first - floor(first)) + f32(bin) * size + 0.5 * step, step, count);
}

fn taps_of(samples: Samples, index: u32, size: u32, stride: u32) -> Taps {
    let offset = samples.offset + f32(index) * samples.step;
    let cell = samples.base + floor(offset);
    let fraction = offset - floor(offset);
    let inside = (cell >= -1.0) & (cell + ceil(fraction) <= f32(size));
    let cells = vec2<u32>(clamp(vec2(max(cell, 0.0)) + vec2(0.0, 1.0), vec2(0.0), vec2(f32(size - 1u))));
    let t = select(0.0, fraction, (cell >= 0.0) & (cell < f32(size - 1u)));
    return Taps(min(cells, vec2(size - 1u)) * stride, vec2(1.0 - t, t), inside);
}

fn combine(a: {{ value }}, b: {{ value }}) -> {{ value }} { return {{ "a + b" if how == "mean" else "max(a, b)" }}; }

fn sample_at(image: u32, rows: Taps, columns: Taps) -> {{ value }} {
{% for row in "xy" %}
{% for column in "xy" %}
    let {{ row }}{{ column }} = rows.weights.{{ row }} * columns.weights.{{ column }} * load_images(image + rows.offsets.{{ row }} + columns.offsets.{{ column }});
{% endfor %}
{% endfor %}
    return select({{ value }}(), combine(combine(xx, xy), combine(yx, yy)), rows.inside & columns.inside);
}

// A thread pools one bin. A box that names no image has been reported.
fn run(group: u32, thread: u32) {
    var rest = group * {{ threads }}u + thread;
{% for label in (["slot", "x", "y"] if channels_last else ["x", "y", "slot"]) %}
    let {{ label }} = rest % p.{{ "slots" if label == "slot" else label }};
    rest /= p.{{ "slots" if label == "slot" else label }};
{% endfor %}
    if rest >= p.k { return; }
    let at = along_c(along_x(along_y(along_k(origin(), rest), y), x), slot * {{ width }}u);
    let corners = vec4(corner(at, 1u), corner(at, 2u), corner(at, 3u), corner(at, 4u));
    let down = samples_of(corners.y, corners.w, y, p.y);
    let across = samples_of(corners.x, corners.z, x, p.x);
    let image = at.images + min(u32(load_boxes(at.boxes)), p.images_size_N - 1u) * p.images_N;
    let is_bounded = is_finite(corners.z - corners.x) & is_finite(corners.w - corners.y);
    let count = select(0x1p60f, f32(down.count) * f32(across.count), is_bounded);
    if count > f32(p.most_samples) { report_fault(long_from_float(count), p.most_samples); }
    let rows = select(0u, down.count, (count > 0.0) & (count <= f32(p.most_samples)));
    let nothing = {{ value }}({{ "minus_infinity()" if how == "max" }});
    var total = nothing;
    for (var row = 0u; row < rows; row++) {
        let row_taps = taps_of(down, row, p.images_size_Y, p.images_Y);
        var line = nothing;
        for (var column = 0u; column < across.count; column++) {
            line = combine(line, sample_at(image, row_taps, taps_of(across, column, p.images_size_X, p.images_X)));
        }
        total = combine(total, line);
    }
    emit_out(at, select({{ value }}(), total{{ " / count" if how == "mean" }}, rows != 0u));
}
