// ---- Staging: from the operands to workgroup memory. Odd pitches avoid bank conflicts. ----

const CHUNK_PITCH = {{ geometry.chunk_pitch }}u;
const WEIGHT_PITCH = {{ geometry.weight_pitch }}u;
var<workgroup> staged_chunk: array<vec4<f32>, KEYS * CHUNK_PITCH>;
var<workgroup> staged_weights: array<vec4<f32>, QUERIES * WEIGHT_PITCH>;

{% if tile.lean %}
// A thread's part of its queries. Each chunk is staged again for every round of keys, where the weights go later.
{% for query in queries %}
{% for chunk in range(geometry.key_chunks) %}
var<private> query{{ query }}_{{ chunk }}: vec4<f32>;
{% endfor %}
{% endfor %}

fn staged_query(row: u32, chunk: u32, quad: u32) -> vec4<f32> { return staged_weights[row * WEIGHT_PITCH + quad]; }
{% else %}
const QUERY_PITCH = {{ geometry.query_pitch }}u;
var<workgroup> staged_queries: array<vec4<f32>, QUERIES * QUERY_PITCH>;

fn staged_query(row: u32, chunk: u32, quad: u32) -> vec4<f32> { return staged_queries[row * QUERY_PITCH + 8u * chunk + quad]; }
{% endif %}

fn stage_queries(head: Offsets, first_query: u32, seat: Seat) {
{% for query in queries %}
    let row{{ query }} = seat.team + {{ query }}u * TEAMS;
{% for chunk in range(geometry.key_chunks) %}
{% set place = "query%d_%d" % (query, chunk) if tile.lean else "staged_queries[row%d * QUERY_PITCH + %du + seat.member]" % (query, 8 * chunk) %}
    {{ place }} = query_quad(head, first_query + row{{ query }}, {{ 32 * chunk }}u + 4u * seat.member);
{% endfor %}
{% endfor %}
}

// A thread's part of the next chunk. It is widened only when it is staged, since a conversion would wait for its load.
{% for load in range(geometry.loads) %}
var<private> ahead{{ load }}: vec4<{{ held }}>;
{% endfor %}

{% for name in ("key", "value") %}
fn fetch_{{ name }}s(head: Offsets, first: u32, chunk: u32, thread: u32) {
{% for load in range(geometry.loads) %}
    ahead{{ load }} = {{ name }}_quad(head, first + thread / 8u + {{ load }}u * TEAMS, 32u * chunk + thread % 8u * 4u);
{% endfor %}
}

{% endfor %}
fn stage_chunk(thread: u32) {
{% for load in range(geometry.loads) %}
    staged_chunk[(thread / 8u + {{ load }}u * TEAMS) * CHUNK_PITCH + thread % 8u] = vec4<f32>(ahead{{ load }});
{% endfor %}
    workgroupBarrier();
}

{% for name, label, type in [("query", "i", "f32"), ("key", "j", held), ("value", "j", held)] %}
{% set rows = "p.i" if name == "query" else "valid_keys()" %}
// Four columns of one row, or zeros past either edge.
fn {{ name }}_quad(head: Offsets, row: u32, column: u32) -> vec4<{{ type }}> {
{% if name in vectors %}
    let start = along_{{ label }}(head, row).{{ name }} + column * p.{{ name }}_D;
    var quad = vec4<{{ type }}>();
    if (row < {{ rows }}) & (column < p.{{ name }}_size_D) { quad = vec4<{{ type }}>(load_{{ name }}(start)); }
    return quad;
{% else %}
    // Clamped loads: with a branch around each, SwiftShader takes minutes to compile this kernel.
    let start = along_{{ label }}(head, min(row, p.{{ label }} - 1u)).{{ name }};
    let columns = column + vec4(0u, 1u, 2u, 3u);
    let at = start + min(columns, vec4(p.{{ name }}_size_D - 1u)) * p.{{ name }}_D;
    let quad = vec4(load_{{ name }}(at.x), load_{{ name }}(at.y), load_{{ name }}(at.z), load_{{ name }}(at.w));
    return vec4<{{ type }}>(select(vec4<f32>(), quad, columns < vec4(select(0u, p.{{ name }}_size_D, row < {{ rows }}))));
{% endif %}
}

{% endfor %}
