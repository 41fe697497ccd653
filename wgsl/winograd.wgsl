{#
Variables: matrix (rows of coefficients, applied down and then across each tile); stage ("filters" and "inputs" go into
the transformed space, and "outputs" come back); side (of a tile of outputs); width (channels that move together);
has_margin.
Labels: n images; c channels; y and x, the tiles; A, the cells of a transformed tile and then any margin, which
ops/lowering/winograd.py explains. An image that is read has its own H and W; one that is written has i and j.
#}
{% set size = matrix[0] | length %}
{% set taps = range(size - side + 1) %}
{% set writes_margin = has_margin and stage == "inputs" %}
{% macro combination(coefficients, before, after="") -%}
{% for coefficient in coefficients %}{% set first = coefficients[:loop.index0] | select | list | length == 0 %}
{% if coefficient %}{{ ("-" if first else " - ") if coefficient < 0 else "" if first else " + " }}{{ "%r * " % (coefficient | abs) if coefficient | abs != 1 }}{{ before }}{{ loop.index0 }}{{ after }}{% endif %}
{% endfor %}
{%- endmacro %}
{% macro folded(function, form, numbers) -%}
{% if numbers | length > 1 %}{{ function }}({{ folded(function, form, numbers[:-1]) }}, {{ form % numbers[-1] }}){% else %}{{ form % numbers[0] }}{% endif %}
{%- endmacro %}
// Winograd's transforms: of the filter, of the input's overlapping tiles, and of the products back to outputs.
fn run(group: u32, thread: u32) {
    let index = (group * {{ threads }}u + thread) * {{ width }}u;
    let tile = index / p.c;
    let line = tile / p.x;
    if line >= p.n * p.y { return; }
    let place = vec2(tile % p.x, line % p.y);
    let at = along_x(along_y(along_c(along_n(origin(), line / p.y), index % p.c), place.y), place.x);
    let corner = {{ side }}u * place;
{% for column in range(size) %}
   {%+ for row in range(size) %} let cell{{ row }}_{{ column }} = cell(at, corner, {{ row }}u, {{ column }}u);{% endfor +%}
{% for coefficients in matrix %}
    let down{{ loop.index0 }}_{{ column }} = {{ combination(coefficients, "cell", "_" ~ column) }};
{% endfor %}
{% for row in range(side) if writes_margin %}
    let tallest{{ row }}_{{ column }} = {{ folded("max", "abs(cell%d_" ~ column ~ ")", range(row, row + taps | length)) }};
{% endfor %}
{% endfor %}
{% for row in range(matrix | length) %}
{% for coefficients in matrix %}
    finish(at, {{ row * matrix | length + loop.index0 }}u, {{ combination(coefficients, "down" ~ row ~ "_") }});
{% endfor %}
{% endfor %}
{% if writes_margin %}
    // The largest input in each output's window. Outputs beyond the image have no say.
{% for row in range(side) %}
{% for column in range(side) %}
    let peak{{ row * side + column }} = {{ folded("max", "tallest" ~ row ~ "_%d", range(column, column + taps | length)) }};
{% endfor %}
{% endfor %}
    var lowest = peak0;
{% for output in range(1, side * side) %}
    if all(corner + vec2({{ output % side }}u, {{ output // side }}u) < vec2(p.columns, p.rows)) { lowest = min(lowest, peak{{ output }}); }
{% endfor %}
    let highest = {{ folded("max", "peak%d", [0, side - 1, side * side - side, side * side - 1]) }};
    finish(at, {{ size * size }}u, lowest - highest * from_bits(p.least_share));
{% elif stage == "outputs" %}
    store_tile(at, corner);
{% endif %}
}

{% if stage == "outputs" %}
{% include "winograd_outputs.wgsl" %}
{% else %}
alias Lanes = {{ "f32" | lanes(width) }};

// Negative coordinates wrap, so one comparison finds both edges.
fn cell(at: Offsets, corner: vec2<u32>, row: u32, column: u32) -> Lanes {
    let place = corner + vec2(column, row) - vec2(p.left, p.top);
    var value = Lanes();
    if all(place < vec2(p.source_size_W, p.source_size_H)) {
        value = load_source(at.source + place.y * p.source_H + place.x * p.source_W);
    }
    return value;
}

fn finish(at: Offsets, number: u32, value: Lanes) { store_out(at.out + number * p.out_A, value); }
{% endif %}
