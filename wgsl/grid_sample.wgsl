{#
Variables: mode; padding; aligned (-1 and 1 are the centres of the end cells, not their edges); sides (the images' own
labels, in the grid's order); channels_last; width (channels that move together).
Labels: n images, c channels, i the points; F, a point's coordinates.
#}
{% set value = "f32" | lanes(width) %}
{% set used = {"nearest": [1], "bilinear": [1, 2], "bicubic": [0, 1, 2, 3]}[mode] %}
{% macro blend(axes, offset, inside) %}
{% if axes %}
({% for tap in used %}{{ axes[-1] }}.weights[{{ tap }}] * {{ blend(axes[:-1], "%s + %s.offsets[%d]" % (offset, axes[-1], tap), "%s & %s.inside[%d]" % (inside, axes[-1], tap)) }}{{ "\n            + " if not loop.last }}{% endfor %})
{%- else %}
fetch({{ offset }}, {{ inside }})
{%- endif %}
{% endmacro %}
// Along one axis, the cell before a position, the two around it, and the one after.
struct Taps { offsets: vec4<u32>, weights: vec4<f32>, inside: vec4<bool> }

// The cell at or before a coordinate's position, and how far past it that lies.
struct Place { cell: i32, fraction: f32 }

fn place_of(coordinate: f32, size: u32) -> Place {
    let half = 0.5 * f32(size - {{ aligned | int }}u);
    let furthest = 0x1p29f / max(half, 1.0);
    let bounded = clamp(select(coordinate, 0.0, is_nan(coordinate)), -furthest, furthest);
{% if mode == "nearest" %}
    // Rounded as PyTorch rounds it, since that decides ties.
    let position = hidden(hidden(bounded + 1.0, from_bits(p.zero)) * half, from_bits(p.zero)) - {{ 0.0 if aligned else 0.5 }};
    return Place(i32(floor(position)), position - floor(position));
{% else %}
    // One float would hold few digits of the fraction in a large image, so the whole cells are taken out first.
    let coarse = top_12_bits(bounded) * half;
    let rest = (coarse - floor(coarse)) + ((bounded - top_12_bits(bounded)) * half + 0.5 * f32(~size & 1u));
    return Place(i32(floor(coarse)) + i32(floor(rest)) + i32((size - 1u) >> 1u), rest - floor(rest));
{% endif %}
}

fn padded(cells: vec4<i32>, size: u32) -> vec4<i32> {
{% if padding == "reflection" %}
    let period = max(2u * (size - {{ aligned | int }}u), 1u);
    let folded = vec4<u32>(select(cells, {{ 0 if aligned else -1 }} - cells, cells < vec4(0))) % period;
    return vec4<i32>(min(folded, period - {{ 0 if aligned else 1 }}u - folded));
{% elif padding == "border" %}
    return clamp(cells, vec4(0), vec4(i32(size) - 1));
{% else %}
    return cells;
{% endif %}
}

fn taps_of(coordinate: f32, size: u32, stride: u32) -> Taps {
    let place = place_of(coordinate, size);
    let t = place.fraction;
    var cells = vec4<u32>(padded(place.cell + vec4(-1, 0, 1, 2), size));
{% if mode == "nearest" %}
    cells.y = select(cells.y, cells.z, select(t > 0.5, (cells.y & 1u) != 0u, t == 0.5));
    let weights = vec4(1.0);
{% elif mode == "bilinear" %}
    let weights = vec4(0.0, 1.0 - t, t, 0.0);
{% else %}
    let near = vec2(t, 1.0 - t);
    let inner = (1.25 * near - 2.25) * near * near + 1.0;
    let outer = -0.75 * near * near.yx * near.yx;
    let weights = vec4(outer.x, inner, outer.y);
{% endif %}
    return Taps(min(cells, vec4(size - 1u)) * stride, weights, cells < vec4(size));
}

fn fetch(offset: u32, inside: bool) -> {{ value }} { return select({{ value }}(), load_images(offset), inside); }

// A thread places its point once, and samples it in every p.slots-th group of channels.
fn run(group: u32, thread: u32) {
    var rest = group * {{ threads }}u + thread;
{% for name, size in ([("slot", "slots"), ("point", "i")] if channels_last else [("point", "i"), ("slot", "slots")]) %}
    let {{ name }} = rest % p.{{ size }};
    rest /= p.{{ size }};
{% endfor %}
    if rest >= p.n { return; }
    let start = along_i(along_n(origin(), rest), point);
    var is_lost = false;
{% for side in sides %}
    let coordinate{{ side }} = load_grid(start.grid + {{ loop.index0 }}u * p.grid_F);
    let {{ side }} = taps_of(coordinate{{ side }}, p.images_size_{{ side }}, p.images_{{ side }});
    is_lost |= is_nan(coordinate{{ side }});
{% endfor %}
    for (var channel = slot * {{ width }}u; channel < p.c; channel += p.slots * {{ width }}u) {
        let at = along_c(start, channel);
        let sample = {{ blend(sides, "at.images", "true") }};
        emit_out(at, select(sample, {{ value }}(not_a_number()), is_lost));
    }
}
