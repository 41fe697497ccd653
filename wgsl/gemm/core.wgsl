{#
Variables: tile; a_loader and b_loader, each naming a hook template; width (outputs that are stored together).
Labels: m and n, the output's rows and columns; k, the summed axis; b, the batch; s, the parts that k is split into.

A hook is included with `side` ("a" or "b") and `label` ("m" or "n") and defines:
  Cursor_<side>, seek_<side>(batch: Offsets, line: u32)   where one row of a, or column of b, starts
  fetch_<side>(cursor, k)                                 an element; or four, along k or the lines, if loader.vector
#}
{% set threads_across = tile.columns // tile.thread_columns %}
{% set threads_down = tile.rows // tile.thread_rows %}
{% set column_quads = tile.thread_columns // 4 %}
{% set depth_quads = tile.depth // 4 %}
{% set sides = [
    ("a", "m", a_loader, tile.rows, tile.thread_rows, threads_down),
    ("b", "n", b_loader, tile.columns, tile.thread_columns, threads_across),
] %}
// A workgroup computes a {{ tile.rows }} x {{ tile.columns }} tile, {{ tile.depth }} steps of k at a time, and each thread keeps {{ tile.thread_rows }} x {{ tile.thread_columns }} sums.
// Both operands wait in workgroup memory with lines side by side, so one read there gives four lines.
{% for side, label, loader, lines, _, _ in sides %}
{% if loader.along_k %}
{% set pitch = lines + tile.padding %}
var<workgroup> staged_{{ side }}: array<f32, {{ tile.stages * tile.depth * pitch }}>;

// The first line and step of k, within the tile, of the `index`th four elements to load.
fn place_{{ side }}(index: u32) -> vec2<u32> { return vec2(index / {{ depth_quads }}u, index % {{ depth_quads }}u * 4u); }

// Interleaved steps and padded rows spread the transposing writes over all banks.
fn slot_{{ side }}(stage: u32, k_quad: u32, step: u32) -> u32 { return (stage * {{ tile.depth }}u + step * {{ depth_quads }}u + k_quad) * {{ pitch }}u; }

fn stage_{{ side }}(stage: u32, place: vec2<u32>, value: vec4<f32>) {
{% for lane in range(4) %}
    staged_{{ side }}[slot_{{ side }}(stage, place.y / 4u, {{ lane }}u) + place.x] = value[{{ lane }}];
{% endfor %}
}

fn lines_{{ side }}(stage: u32, step: u32, quad: u32) -> vec4<f32> {
    let first = slot_{{ side }}(stage, step / 4u, step % 4u) + quad * 4u;
    return vec4(staged_{{ side }}[first], staged_{{ side }}[first + 1u], staged_{{ side }}[first + 2u], staged_{{ side }}[first + 3u]);
}
{% else %}
{% set pitch = lines // 4 %}
var<workgroup> staged_{{ side }}: array<vec4<f32>, {{ tile.stages * tile.depth * pitch }}>;

// The first line and step of k, within the tile, of the `index`th four elements to load.
fn place_{{ side }}(index: u32) -> vec2<u32> { return vec2(index % {{ pitch }}u * 4u, index / {{ pitch }}u); }

fn stage_{{ side }}(stage: u32, place: vec2<u32>, value: vec4<f32>) { staged_{{ side }}[(stage * {{ tile.depth }}u + place.y) * {{ pitch }}u + place.x / 4u] = value; }

fn lines_{{ side }}(stage: u32, step: u32, quad: u32) -> vec4<f32> { return staged_{{ side }}[(stage * {{ tile.depth }}u + step) * {{ pitch }}u + quad]; }
{% endif %}

{% set cursors = 1 if loader.vector or loader.along_k else 4 %}
// Lines past the edge repeat the last one; their sums are never stored.
fn start_{{ side }}(batch: Offsets, line: u32) -> array<Cursor_{{ side }}, {{ cursors }}> {
    let last = {{ "(p.%s - 1u) & ~3u" % label if loader.vector and not loader.along_k else "p.%s - 1u" % label }};
    return array<Cursor_{{ side }}, {{ cursors }}>({% for lane in range(cursors) %}seek_{{ side }}(batch, min(line + {{ lane }}u, last)){{ ", " if not loop.last }}{% endfor %});
}

fn next_{{ side }}(cursors: array<Cursor_{{ side }}, {{ cursors }}>, k: u32, stop: u32) -> vec4<f32> {
    var value = vec4<f32>();
{% if loader.vector %}
    if k < stop { value = fetch_{{ side }}(cursors[0], k); }
{% else %}
{% for lane in range(4) %}
{% set step = "k + %du" % lane if loader.along_k else "k" %}
    if {{ step }} < stop { value[{{ lane }}] = fetch_{{ side }}(cursors[{{ lane % cursors }}], {{ step }}); }
{% endfor %}
{% endif %}
    return value;
}

{% include loader.template %}

{% endfor %}
{% macro each_load() %}
{% for side, _, _, lines, _, _ in sides %}
{% set vectors = lines * depth_quads %}
{% for first in range(0, vectors, threads) %}
{{ caller(side, side ~ loop.index0, first, "if thread < %du { %%s }" % (vectors - first) if vectors - first < threads else "%s") -}}
{% endfor %}
{% endfor %}
{% endmacro %}
struct Sums {
{% for row in range(tile.thread_rows) %}
    {%+ for quad in range(column_quads) %}s{{ row }}_{{ quad }}: vec4<f32>,{{ " " if not loop.last }}{% endfor %}

{% endfor %}
}

// Named members, not an array: they are sure to stay in registers.
var<private> sums: Sums;

fn multiply(stage: u32, step: u32, mine: vec2<u32>) {
{% for side, _, _, _, per_thread, stride in sides %}
{% for quad in range(per_thread // 4) %}
    let {{ side }}{{ quad }} = lines_{{ side }}(stage, step, mine.{{ "y" if side == "a" else "x" }} + {{ quad * stride }}u);
{% endfor %}
{% endfor %}
{% for row in range(tile.thread_rows) %}
    {%+ for quad in range(column_quads) %}sums.s{{ row }}_{{ quad }} += a{{ row // 4 }}.{{ "xyzw"[row % 4] }} * b{{ quad }};{{ " " if not loop.last }}{% endfor %}

{% endfor %}
}

fn run(group: u32, thread: u32) {
    let tiles = (vec2(p.n, p.m) + vec2({{ tile.columns - 1 }}u, {{ tile.rows - 1 }}u)) / vec2({{ tile.columns }}u, {{ tile.rows }}u);
    let corner = vec2(group % tiles.x * {{ tile.columns }}u, group / tiles.x % tiles.y * {{ tile.rows }}u);
    let layer = group / (tiles.x * tiles.y);
    let part = layer % p.s;
    let batch = along_s(along_b(origin(), layer / p.s), part);
    let first = part * p.depth;
    let stop = min(p.k, first + p.depth);
{% set strip = [threads_across, 8] | min %}
    // Neighbouring threads form a compact patch, so a subgroup reads few distinct blocks.
    let mine = vec2(thread % {{ strip }}u + thread / {{ strip * threads_down }}u * {{ strip }}u, thread / {{ strip }}u % {{ threads_down }}u);

{% call(side, name, offset, guarded) each_load() %}
    let place_{{ name }} = place_{{ side }}(thread + {{ offset }}u);
    let cursors_{{ name }} = start_{{ side }}(batch, corner.{{ "y" if side == "a" else "x" }} + place_{{ name }}.x);
    var ahead_{{ name }} = next_{{ side }}(cursors_{{ name }}, first + place_{{ name }}.y, stop);
{% endcall %}

    var stage = 0u;
    for (var k = first; k < stop; k += {{ tile.depth }}u) {
{% call(side, name, offset, guarded) each_load() %}
        {{ guarded % ("stage_%s(stage, place_%s, ahead_%s);" % (side, name, name)) }}
{% endcall %}
        workgroupBarrier();
        // The next step's loads are in flight while this one is multiplied.
{% call(side, name, offset, guarded) each_load() %}
        ahead_{{ name }} = next_{{ side }}(cursors_{{ name }}, k + {{ tile.depth }}u + place_{{ name }}.y, stop);
{% endcall %}
{% for step in range(tile.depth) %}
        multiply(stage, {{ step }}u, mine);
{% endfor %}
        {{ "stage ^= 1u;" if tile.stages == 2 else "workgroupBarrier();" }}
    }

    let own = corner + mine * 4u;
{% for row in range(tile.thread_rows) %}
{% for quad in range(column_quads) %}
    finish(batch, own + vec2({{ quad * threads_across * 4 }}u, {{ row // 4 * threads_down * 4 + row % 4 }}u), sums.s{{ row }}_{{ quad }});
{% endfor %}
{% endfor %}
}

fn finish(batch: Offsets, place: vec2<u32>, four: vec4<f32>) {
    let row = along_m(batch, place.y);
    if all(place < vec2(p.n, p.m)) {
{% if width == 4 %}
        emit_out(along_n(row, place.x), four);
{% else %}
        for (var lane = 0u; lane < min(4u, p.n - place.x); lane++) {
            emit_out(along_n(row, place.x + lane), four[lane]);
        }
{% endif %}
    }
}
