{#
Variables: channels_last; width (channels that move together); unroll (cells read in one trip of the inner loop).
Labels: k boxes, c channels, y and x bins; N, Y and X in the images; F, a box's five fields.
#}
{% import "core/pooling.wgsl" as pooling %}
// Scaled, and rounded with halves away from zero.
fn corner(at: Offsets, field: u32) -> i32 {
    let scaled = f32(load_boxes(at.boxes + field * p.boxes_F)) * from_bits(p.spatial_scale);
    let halves = clamp(i32(2.0 * scaled), -0x800000, 0x800000);
    return (halves + sign(halves)) / 2;
}

// The first cell of a bin, and one past its last. In floats, an edge that falls on a cell's boundary could miss it.
fn bin_cells(first: i32, last: i32, bin: u32, bins: u32, size: u32) -> vec2<u32> {
    let span = u32(max(last - first + 1, 1));
    let ends = vec2(bin, bin + 1u);
    let edges = ends * (span / bins) + (ends * (span % bins) + vec2(0u, bins - 1u)) / bins;
    return vec2<u32>(clamp(first + vec2<i32>(edges), vec2(0), vec2(i32(size))));
}

{{ pooling.keys(width) }}
// A thread finds its bin once, and pools it in every p.slots-th group of channels.
fn run(group: u32, thread: u32) {
    var rest = group * {{ threads }}u + thread;
{% set slot, bins = [("slot", "p.slots")], [("x", "p.x"), ("y", "p.y")] %}
{{ pooling.digits(slot + bins if channels_last else bins + slot) }}
    if rest >= p.k { return; }
    let bin = along_x(along_y(along_k(origin(), rest), y), x);
    let rows = bin_cells(corner(bin, 2u), corner(bin, 4u), y, p.y, p.images_size_Y);
    let columns = bin_cells(corner(bin, 1u), corner(bin, 3u), x, p.x, p.images_size_X);
    let number = f32(load_boxes(bin.boxes));
    let image = min(u32(number), p.images_size_N - 1u);
    // A GPU cannot raise, so a box that names no image gives NaN.
    let valid = is_at_most(0.0, number) & (number < f32(p.images_size_N));
    let filled = valid & (rows.x < rows.y) & (columns.x < columns.y);
    for (var channel = slot * {{ width }}u; channel < p.c; channel += p.slots * {{ width }}u) {
        let at = along_c(bin, channel);
        var best = {{ "i32" | lanes(width) }}(-2147483647 - 1);
        for (var row = rows.x; row < rows.y; row++) {
            let start = at.images + image * p.images_N + row * p.images_Y;
            for (var column = columns.x; column < columns.y; column += {{ unroll }}u) {
{% for cell in range(unroll) %}
                best = max(best, keys_of(load_images(start + min(column + {{ cell }}u, columns.y - 1u) * p.images_X)));
{% endfor %}
            }
        }
        emit_out(at, select({{ "f32" | lanes(width) }}(select(not_a_number(), 0.0, valid)), values_of(best), filled));
    }
}
