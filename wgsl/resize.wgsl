{#
Variables: taps (1 nearest, 2 linear, 4 cubic); type; lane_label (c or x if each thread takes four of those);
together (the four are stored as one); overlap (they are columns at most half a pixel apart, so they share taps);
banded (the output starts at row p.first_y of the whole, and the image at row p.first_row).
Labels: y and x in the output, Y and X in the image; b and c, the other axes, slower and faster than those.
#}
{% set value = "vec4<%s>" % type if lane_label else type %}
{% set each_column = "vec4<%s>" if lane_label == "x" else "%s" %}
{# A tap of no weight is left out, or an infinity would turn its neighbours into NaN at a scale of 1. #}
{% macro weighted(tap, weight) %}{{ "select(%s * %s, %s(), %s == %s())" % (tap, weight, value, weight, each_column % "f32" if "columns" in weight else "f32") if taps > 1 else tap }}{% endmacro %}
{% for axis, form in [("y", "%s"), ("x", each_column)] %}
{% set U, I, F = form % "u32", form % "i32", form % "f32" %}
struct Taps_{{ axis }} {
    first: {{ I }},
{% for tap in range(taps) if taps > 1 %}
    weight{{ tap }}: {{ F }},
{% endfor %}
}

fn taps_{{ axis }}(index: {{ U }}) -> Taps_{{ axis }} {
{% if taps == 1 %}
    // Rounded as PyTorch rounds, which decides ties. The OR keeps the product from fusing with the sum.
    let product = {{ F }}(2u * index + p.centred) * from_bits(p.{{ axis }}_half_step);
    let source = bitcast<{{ F }}>(bitcast<{{ U }}>(product) | {{ U }}(bitcast<u32>(from_bits(p.zero)))) + from_bits(p.{{ axis }}_start);
    return Taps_{{ axis }}({{ I }}(floor(source)));
{% else %}
    // A float32 position keeps too few digits after the point, so the fraction is counted in 32-bit fixed point.
    let counted = {{ F }}(index * p.{{ axis }}_step_fraction + p.{{ axis }}_start_fraction) * 0x1p-32f;
    let below = {{ I }}(round({{ F }}(index) * from_bits(p.{{ axis }}_step) + from_bits(p.{{ axis }}_start) - counted));
    let t = counted + {{ F }}(index) * from_bits(p.{{ axis }}_step_residue);
    let u = 1.0 - t;
{% if taps == 2 %}
    return Taps_{{ axis }}(below, u, t);
{% else %}
    let a = from_bits(p.cubic_a);
    let near_t = ((a + 2.0) * t - (a + 3.0)) * t * t + 1.0;
    let near_u = ((a + 2.0) * u - (a + 3.0)) * u * u + 1.0;
    return Taps_{{ axis }}(below - 1, a * t * u * u, near_t, near_u, a * u * t * t);
{% endif %}
{% endif %}
}

{% endfor %}
// One row of the image, resampled at this thread's columns.
fn resampled_row(plane: u32, row: i32, columns: Taps_x) -> {{ value }} {
    let start = plane + u32(clamp(row{{ " - i32(p.first_row)" if banded }}, 0, i32(p.image_size_Y) - 1)) * p.image_Y;
    let last = {{ each_column % "i32" }}(i32(p.image_size_X) - 1);
{% if overlap %}
{% for pixel in range(taps + 2) %}
    let pixel{{ pixel }} = load_image(start + u32(clamp(columns.first.x + {{ pixel }}, 0, last.x)) * p.image_X);
{% endfor %}
    let ahead = columns.first - columns.first.x;
{% for tap in range(taps) %}
    let near{{ tap }} = select(vec4(pixel{{ tap }}), vec4(pixel{{ tap + 1 }}), ahead != vec4(0));
    let tap{{ tap }} = vec4(pixel{{ tap }}, near{{ tap }}.yz, select(near{{ tap }}.w, pixel{{ tap + 2 }}, ahead.w > 1));
{% endfor %}
{% endif %}
{% for tap in range(taps) if not overlap %}
    let offset{{ tap }} = start + {{ each_column % "u32" }}(clamp(columns.first + {{ tap }}, {{ each_column % "i32" }}(), last)) * p.image_X;
{% if lane_label == "x" %}
    let tap{{ tap }} = vec4({% for lane in "xyzw" %}load_image(offset{{ tap }}.{{ lane }}){{ ", " if not loop.last }}{% endfor %});
{% else %}
    let tap{{ tap }} = load_image(offset{{ tap }});
{% endif %}
{% endfor %}
    return {% for tap in range(taps) %}{{ weighted("tap%d" % tap, "columns.weight%d" % tap) }}{{ " + " if not loop.last }}{% endfor %};
}

// Each thread walks down a strip of the output and keeps the resampled rows that its next output shares.
fn run(group: u32, thread: u32) {
    let index = (group * {{ threads }}u + thread){{ " * 4u" if lane_label == "c" }};
    let pixel = index / p.c;
    let strip = pixel / p.across;
    if strip >= p.b * p.strips { return; }
    let column = pixel % p.across{{ " * 4u" if lane_label == "x" }};
    let at = along_x(along_c(along_b(origin(), strip / p.strips), index % p.c), column);
    let columns = taps_x(column{{ " + vec4(0u, 1u, 2u, 3u)" if lane_label == "x" }});
    let top = strip % p.strips * p.strip_height;
{% for tap in range(taps) %}
    var row{{ tap }}: {{ value }};
{% endfor %}
    var held = -0x40000000;
    for (var y = top; y < min(top + p.strip_height, p.y); y++) {
        let rows = taps_y(y{{ " + p.first_y" if banded }});
        if u32(rows.first - held) >= {{ taps }}u {
{% for tap in range(taps) %}
            row{{ tap }} = resampled_row(at.image, rows.first + {{ tap }}, columns);
{% endfor %}
            held = rows.first;
        }
{% if taps > 1 %}
        for (; held < rows.first; held++) {
{% for tap in range(1, taps) %}
            row{{ tap - 1 }} = row{{ tap }};
{% endfor %}
            row{{ taps - 1 }} = resampled_row(at.image, held + {{ taps }}, columns);
        }
{% endif %}
        let result = {% for tap in range(taps) %}{{ weighted("row%d" % tap, "rows.weight%d" % tap) }}{{ " + " if not loop.last }}{% endfor %};
{% if together or not lane_label %}
        emit_out(along_y(at, y), result);
{% else %}
{% for lane in range(4) %}
        if column + {{ lane }}u < p.x { emit_out(along_x(along_y(at, y), {{ lane }}u), result[{{ lane }}]); }
{% endfor %}
{% endif %}
    }
}
