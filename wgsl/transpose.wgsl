{#
Variables: width (elements that move together), items (moves for each thread), staged (their type, if they are turned
in workgroup memory).
Labels: i, the output's fastest axis; j, an input's fastest axis; b, the rest.
#}
{% if staged %}
// Evaluates an expression tile by tile: read along j, turned in workgroup memory, and written along i.
{# NVIDIA's driver garbles an array of bool here. #}
{% set held = "u32" if staged == "bool" else staged %}
var<workgroup> turned: array<{{ held }}, {{ threads * items + threads // 4 }}>;

// The padding puts a column's elements in different banks.
fn slot_of(within: vec2<u32>) -> u32 { return within.y * (p.tile_width + 1u) + within.x; }
{% else %}
// Evaluates an expression tile by tile. Neighbouring threads cover a run of i and then step along j,
// so both the reads and the writes fill whole memory sectors without a trip through workgroup memory.
{% endif %}

fn offsets_of(plane: Offsets, place: vec2<u32>) -> Offsets {
    return along_j(along_i(plane, min(place.x, p.i - {{ width }}u)), min(place.y, p.j - 1u));
}

fn run(group: u32, thread: u32) {
    let tile_row = group / p.tiles_across;
    let corner = vec2(group % p.tiles_across * p.tile_width, tile_row % p.tiles_down * p.tile_height);
    let plane = along_b(origin(), tile_row / p.tiles_down);
{% if staged %}
{% for item in range(items) %}
    let index{{ item }} = thread + {{ item * threads }}u;
    let read{{ item }} = vec2(index{{ item }} >> firstTrailingBit(p.tile_height), index{{ item }} & (p.tile_height - 1u));
    turned[slot_of(read{{ item }})] = {{ held }}(read_out(offsets_of(plane, corner + read{{ item }})));
{% endfor %}
    workgroupBarrier();
{% endif %}
{% for item in range(items) %}
    let within{{ item }} = within_tile(thread + {{ item * threads }}u);
    let place{{ item }} = (corner + within{{ item }}) * vec2({{ width }}u, 1u);
    let at{{ item }} = offsets_of(plane, place{{ item }});
    let value{{ item }} = {{ "%s(turned[slot_of(within%d)])" % (staged, item) if staged else "read_out(at%d)" % item }};
{% endfor %}
{% for item in range(items) %}
    if all(place{{ item }} < vec2(p.i, p.j)) { store_out(at{{ item }}.out, value{{ item }}); }
{% endfor %}
}

// The run and the tile's height are powers of two.
fn within_tile(index: u32) -> vec2<u32> {
    let runs = index >> firstTrailingBit(p.run);
    let column = (runs >> firstTrailingBit(p.tile_height)) * p.run + (index & (p.run - 1u));
    return vec2(column, runs & (p.tile_height - 1u));
}
