{#
Variables: width (elements that move together), items (moves for each thread).
Labels: i, the output's fastest axis; j, an input's fastest axis; b, the rest.
#}
// Evaluates an expression tile by tile. Neighbouring threads cover a run of i and then step along j,
// so both the reads and the writes fill whole memory sectors without a trip through workgroup memory.
fn run(group: u32, thread: u32) {
    let tile_row = group / p.tiles_across;
    let corner = vec2(group % p.tiles_across * p.tile_width, tile_row % p.tiles_down * p.tile_height);
    let plane = along_b(origin(), tile_row / p.tiles_down);
{% for item in range(items) %}
    let place{{ item }} = (corner + within_tile(thread + {{ item * threads }}u)) * vec2({{ width }}u, 1u);
    let at{{ item }} = along_j(along_i(plane, min(place{{ item }}.x, p.i - {{ width }}u)), min(place{{ item }}.y, p.j - 1u));
    let value{{ item }} = read_out(at{{ item }});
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
