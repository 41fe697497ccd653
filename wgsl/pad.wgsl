{#
Variables: mode; letters (x's axes, slowest first), padded (those that change size); type; items (moves for each
thread); width (elements stored together); runs (whether those are loaded together too).
Labels: i, every output element, in the order of x's axes.
#}
{% set loaded = type | lanes(4 if runs else 1) %}
struct Place {
{% for letter in letters %}
    {{ letter }}: u32,
{% endfor %}
}

fn place_of(index: u32) -> Place {
    var place: Place;
    var rest = index;
{% for letter in letters[1:] | reverse %}
    place.{{ letter }} = rest % p.padded_{{ letter }};
    rest /= p.padded_{{ letter }};
{% endfor %}
    place.{{ letters[0] }} = rest;
    return place;
}

// Counting on is cheaper than dividing again, and lets one store reach across the end of a row.
fn following(start: Place) -> Place {
    var place = start;
    var carry = true;
{% for letter in letters | reverse %}
    place.{{ letter }} += u32(carry);
    carry = place.{{ letter }} == p.padded_{{ letter }};
    place.{{ letter }} = select(place.{{ letter }}, 0u, carry);
{% endfor %}
    return place;
}

fn source_of(position: i32, size: i32) -> u32 {
{% if mode == "reflect" %}
    return u32(size - 1 - abs(size - 1 - abs(position)));
{% elif mode == "circular" %}
    return u32(position + select(0, size, position < 0) - select(0, size, position >= size));
{% else %}
    return u32(clamp(position, 0, size - 1));
{% endif %}
}

fn fetch(place: Place, fill: {{ loaded }}) -> {{ loaded }} {
    var offset = p.x_offset;
    var inside = true;
{% for letter in letters %}
{% if letter in padded %}
    let position_{{ letter }} = place.{{ letter }} - p.before_{{ letter }};
    inside &= position_{{ letter }} < p.x_size_{{ letter }};
    offset += source_of(i32(position_{{ letter }}), i32(p.x_size_{{ letter }})) * p.x_{{ letter }};
{% else %}
    offset += place.{{ letter }} * p.x_{{ letter }};
{% endif %}
{% endfor %}
    return {{ "select(fill, load_x(offset), inside)" if mode == "constant" else "load_x(offset)" }};
}

fn padded_value(index: u32, at: Offsets) -> {{ type | lanes(width) }} {
    let fill = read_fill(at);
    let place0 = place_of(index);
{% if runs or width == 1 %}
    return fetch(place0, fill);
{% else %}
{% for lane in range(1, 4) %}
    let place{{ lane }} = following(place{{ lane - 1 }});
{% endfor %}
    return {{ type | lanes }}(fetch(place0, fill[0]), fetch(place1, fill[1]), fetch(place2, fill[2]), fetch(place3, fill[3]));
{% endif %}
}

fn run(group: u32, thread: u32) {
    let first = (group * {{ threads * items }}u + thread) * {{ width }}u;
{% for item in range(items) %}
    let index{{ item }} = min(first + {{ item * threads * width }}u, p.i - {{ width }}u);
    let at{{ item }} = along_i(origin(), index{{ item }});
    let value{{ item }} = padded_value(index{{ item }}, at{{ item }});
{% endfor %}
{% for item in range(items) %}
    if first + {{ item * threads * width }}u < p.i { emit_out(at{{ item }}, value{{ item }}); }
{% endfor %}
}
