{#
Variables: matrix (rows of coefficients, applied down and then across each tile); to_tiles (from an image into the
transformed space, or back); side (of a tile of outputs); width (channels that move together).
Labels: n images; c channels; y and x, the tiles; A and B, the cells of a transformed tile. An image that is read has
its own H and W; one that is written has i and j.
#}
{% set size = matrix[0] | length %}
{% macro combination(coefficients, before, after="") -%}
{% for coefficient in coefficients %}{% set first = coefficients[:loop.index0] | select | list | length == 0 %}
{% if coefficient %}{{ ("-" if first else " - ") if coefficient < 0 else "" if first else " + " }}{{ "%r * " % (coefficient | abs) if coefficient | abs != 1 }}{{ before }}{{ loop.index0 }}{{ after }}{% endif %}
{% endfor %}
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
{% endfor %}
{% for row in range(matrix | length) %}
{% for coefficients in matrix %}
    finish(at, corner, {{ row }}u, {{ loop.index0 }}u, {{ combination(coefficients, "down" ~ row ~ "_") }});
{% endfor %}
{% endfor %}
{% if not to_tiles %}
    store_tile(at, corner);
{% endif %}
}

{% if to_tiles %}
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

fn finish(at: Offsets, corner: vec2<u32>, row: u32, column: u32, value: Lanes) {
    store_out(at.out + row * p.out_A + column * p.out_B, value);
}
{% else %}
{% include "winograd_outputs.wgsl" %}
{% endif %}
