{#
Variables: tile; a_loader and b_loader, each naming a hook template; width (outputs that are stored together).
Labels: m and n, the output's rows and columns; k, the summed axis; b, the batch; s, the parts that k is split into.

A hook is included with `side` ("a" or "b") and `label` ("m" or "n") and defines:
  Cursor_<side>, seek_<side>(batch: Offsets, line: u32)   where one row of a, or column of b, starts
  fetch_<side>(cursor, k)                                 an element; or four, along k or the lines, if loader.vector
It may read `batch_index`, the workgroup's position along b.
#}
{% set threads_across = tile.columns // tile.thread_columns %}
{% set threads_down = tile.rows // tile.thread_rows %}
{% set team = threads_across * threads_down %}
{% set column_quads = tile.thread_columns // 4 %}
{% set depth_quads = tile.depth // 4 %}
{% set share = tile.depth // tile.slices %}
{% set sides = [
    ("a", "m", a_loader, tile.rows, tile.thread_rows, threads_down),
    ("b", "n", b_loader, tile.columns, tile.thread_columns, threads_across),
] %}
{% set pitches = {"a": tile.pitch(tile.rows, a_loader.along_k), "b": tile.pitch(tile.columns, b_loader.along_k)} %}
{% set stage_floats = tile.depth * (pitches.a + pitches.b) %}
{% set floats = [tile.stages * stage_floats, 4 * threads] | max %}
// A workgroup computes a {{ tile.rows }} x {{ tile.columns }} tile, {{ tile.depth }} steps of k at a time, and each thread keeps {{ tile.thread_rows }} x {{ tile.thread_columns }} sums.
// Both operands wait in workgroup memory with lines side by side, so one read there gives four lines.
var<workgroup> staged: array<f32, {{ floats }}>;
var<private> batch_index: u32;

fn four_at(first: u32) -> vec4<f32> { return vec4(staged[first], staged[first + 1u], staged[first + 2u], staged[first + 3u]); }

fn put_four(first: u32, stride: u32, four: vec4<f32>) {
{% for lane in range(4) %}
    staged[first + {{ lane }}u * stride] = four[{{ lane }}];
{% endfor %}
}

{% for side, label, loader, lines, _, _ in sides %}
{% set pitch = pitches[side] %}
{% set start = 0 if side == "a" else tile.depth * pitches.a %}
{% set row = "step * %du + k_quad" % depth_quads if loader.along_k else "k_quad * 4u + step" %}
{% if loader.along_k %}
// Interleaved steps and padded rows spread the transposing writes over all banks.
{% endif %}
fn slot_{{ side }}(stage: u32, k_quad: u32, step: u32) -> u32 { return stage * {{ stage_floats }}u + {{ start }}u + ({{ row }}) * {{ pitch }}u; }

// The first line and step of k, within the tile, of the `index`th four elements to load.
{% if loader.along_k %}
fn place_{{ side }}(index: u32) -> vec2<u32> {
    let run = index / {{ tile.run }}u;
    return vec2(run % {{ lines }}u, (run / {{ lines }}u * {{ tile.run }}u + index % {{ tile.run }}u) * 4u);
}
{% else %}
fn place_{{ side }}(index: u32) -> vec2<u32> { return vec2(index % {{ lines // 4 }}u * 4u, index / {{ lines // 4 }}u); }
{% endif %}

fn stage_{{ side }}(stage: u32, place: vec2<u32>, four: vec4<f32>) {
    put_four(slot_{{ side }}(stage, place.y / 4u, place.y % 4u) + place.x, {{ depth_quads * pitch if loader.along_k else 1 }}u, four);
}

{% set cursors = 1 if loader.vector or loader.along_k else 4 %}
// Lines past the edge repeat the last one; their sums are never stored.
fn start_{{ side }}(batch: Offsets, line: u32) -> array<Cursor_{{ side }}, {{ cursors }}> {
    let last = {{ "(p.%s - 1u) & ~3u" % label if loader.vector and not loader.along_k else "p.%s - 1u" % label }};
    return array<Cursor_{{ side }}, {{ cursors }}>({% for lane in range(cursors) %}seek_{{ side }}(batch, min(line + {{ lane }}u, last)){{ ", " if not loop.last }}{% endfor %});
}

// So do steps past the end, which are never multiplied. A branch here would make the load wait.
fn next_{{ side }}(cursors: array<Cursor_{{ side }}, {{ cursors }}>, k: u32) -> vec4<f32> {
{% if loader.vector %}
    return fetch_{{ side }}(cursors[0], {{ "min(k / 4u, (p.k - 1u) / 4u) * 4u" if loader.along_k else "min(k, p.k - 1u)" }});
{% else %}
    return vec4(
{% for lane in range(4) %}
        fetch_{{ side }}(cursors[{{ lane % cursors }}], min(k{{ " + %du" % lane if loader.along_k }}, p.k - 1u)),
{% endfor %}
    );
{% endif %}
}

{% include loader.template %}

{% endfor %}
{% macro each_load() %}
{% for side, _, _, lines, _, _ in sides %}
{% set vectors = lines * depth_quads %}
{% for first in range(0, vectors, threads) %}
{{ caller(side, side ~ loop.index0, "thread + %du" % first, "if thread < %du { %%s }" % (vectors - first) if vectors - first < threads else "%s") -}}
{% endfor %}
{% endfor %}
{% endmacro %}
struct Sums {
{% for row in range(tile.thread_rows) %}
    {%+ for column in range(tile.thread_columns) %}s{{ row }}_{{ column }}: f32,{{ " " if not loop.last }}{% endfor %}

{% endfor %}
}

// Named scalars are sure to stay in registers, and a compiler may give each whichever register suits it.
var<private> sums: Sums;

// Back and forth, so that each product shares a factor with the one before.
fn multiply(stage: u32, k_quad: u32, step: u32, mine: vec2<u32>) {
{% for side, _, _, _, per_thread, stride in sides %}
{% for quad in range(per_thread // 4) %}
    let {{ side }}{{ quad }} = four_at(slot_{{ side }}(stage, k_quad, step) + (mine.{{ "y" if side == "a" else "x" }} + {{ quad * stride }}u) * 4u);
{% endfor %}
{% endfor %}
{% for row in range(tile.thread_rows) %}
{% for columns in (range(tile.thread_columns) | list)[:: loop.cycle(1, -1)] | batch(4) %}
    {%+ for column in columns %}sums.s{{ row }}_{{ column }} += a{{ row // 4 }}.{{ "xyzw"[row % 4] }} * b{{ column // 4 }}.{{ "xyzw"[column % 4] }};{{ " " if not loop.last }}{% endfor %}

{% endfor %}
{% endfor %}
}

fn multiply_share(stage: u32, first_quad: u32, mine: vec2<u32>) {
{% for step in range(share) %}
    multiply(stage, first_quad + {{ step // 4 }}u, {{ step % 4 }}u, mine);
{% endfor %}
}

{% set strip = 8 if threads_across % 8 == 0 and width == 4 else threads_across %}
// Neighbouring threads form a compact patch, so a subgroup reads few distinct blocks.
fn block_of(member: u32) -> vec2<u32> {
    return vec2(member % {{ strip }}u + member / {{ strip * threads_down }}u * {{ strip }}u, member / {{ strip }}u % {{ threads_down }}u);
}

// Where a thread's `quad`th four sums belong, from the corner of its first block.
fn reach_of(quad: u32) -> vec2<u32> {
    let row = quad / {{ column_quads }}u;
    return vec2(quad % {{ column_quads }}u * {{ threads_across * 4 }}u, row / 4u * {{ threads_down * 4 }}u + row % 4u);
}

fn run(group: u32, given_thread: u32) {
    // Told the range, a compiler finds that the thread's loads lie a fixed distance apart.
    let thread = given_thread % {{ threads }}u;
    let tiles = (vec2(p.n, p.m) + vec2({{ tile.columns - 1 }}u, {{ tile.rows - 1 }}u)) / vec2({{ tile.columns }}u, {{ tile.rows }}u);
    let corner = vec2(group % tiles.x * {{ tile.columns }}u, group / tiles.x % tiles.y * {{ tile.rows }}u);
    let layer = group / (tiles.x * tiles.y);
    let part = layer % p.s;
    batch_index = layer / p.s;
    let batch = along_s(along_b(origin(), batch_index), part);
    let first = part * p.depth;
    let length = min(p.k - first, p.depth);
    let mine = block_of(thread % {{ team }}u);
    // Each team of {{ team }} threads takes {{ share }} of the staged steps.
    let first_quad = thread / {{ team }}u * {{ share // 4 }}u;

{% call(side, name, index, guarded) each_load() %}
    let place_{{ name }} = place_{{ side }}({{ index }});
    let cursors_{{ name }} = start_{{ side }}(batch, corner.{{ "y" if side == "a" else "x" }} + place_{{ name }}.x);
    let first_{{ name }} = next_{{ side }}(cursors_{{ name }}, first + place_{{ name }}.y);
{% endcall %}
{% call(side, name, index, guarded) each_load() %}
    {{ guarded % ("stage_%s(0u, place_%s, first_%s);" % (side, name, name)) }}
{% endcall %}
{#
Short of registers, a compiler puts loads off until their use is near, but not past a barrier. Float16 patches are
converted in the branch that loads them, so the barrier would wait for those.
#}
{% set converts_at_once = native_half and a_loader.template == "gemm/patches.wgsl" %}
{% set loads_first = tile.thread_rows * tile.thread_columns >= 64 and not converts_at_once %}
{% if not loads_first %}
    workgroupBarrier();
{% endif %}

    var stage = 0u;
    for (var done = {{ tile.depth }}u; done < length; done += {{ tile.depth }}u) {
        // The next steps' loads are in flight while these are multiplied.
{% call(side, name, index, guarded) each_load() %}
        let ahead_{{ name }} = next_{{ side }}(cursors_{{ name }}, first + done + place_{{ name }}.y);
{% endcall %}
{% if loads_first %}
        workgroupBarrier();
{% endif %}
        multiply_share(stage, first_quad, mine);
        {{ "stage ^= 1u;" if tile.stages == 2 else "workgroupBarrier();" }}
{% call(side, name, index, guarded) each_load() %}
        {{ guarded % ("stage_%s(stage, place_%s, ahead_%s);" % (side, name, name)) }}
{% endcall %}
{% if not loads_first %}
        workgroupBarrier();
{% endif %}
    }
{% if loads_first %}
    workgroupBarrier();
{% endif %}
    let left = select(0u, p.k % {{ tile.depth }}u, part == p.s - 1u);
    if left == 0u {
        multiply_share(stage, first_quad, mine);
    } else {
        for (var step = first_quad * 4u; step < min(left, first_quad * 4u + {{ share }}u); step++) {
            multiply(stage, step / 4u, step % 4u, mine);
        }
    }

{% set quads = tile.thread_rows * column_quads %}
{% macro sum(quad) %}vec4({% for lane in range(4) %}sums.s{{ quad // column_quads }}_{{ quad % column_quads * 4 + lane }}{{ ", " if not loop.last }}{% endfor %}){% endmacro %}
{% if tile.slices == 1 and width == 4 %}
{% for quad in range(quads) %}
    finish(batch, corner + mine * 4u + reach_of({{ quad }}u), {{ sum(quad) }});
{% endfor %}
{% else %}
    // The sums pass through workgroup memory, as many at a time as fit there. That adds up the teams' shares,
    // and gives neighbouring outputs to neighbouring threads.
{% for turn in range(quads) | batch(floats // (4 * threads)) %}
    workgroupBarrier();
{% for quad in turn %}
    put_four(({{ loop.index0 * threads }}u + thread) * 4u, 1u, {{ sum(quad) }});
{% endfor %}
    workgroupBarrier();
    finish_staged(batch, corner, thread, {{ turn[0] }}u, {{ turn | length }}u);
{% endfor %}
{% endif %}
}

// A thread stays in its own rows. One at a time, it takes every {{ threads_across }}th column of a row's quads.
fn finish_staged(batch: Offsets, corner: vec2<u32>, thread: u32, first_quad: u32, quads: u32) {
    let member = thread % {{ team }}u;
    let mine = block_of(member);
    for (var quad = thread / {{ team }}u; quad < quads; quad += {{ tile.slices }}u) {
        let start = corner + vec2(0u, mine.y * 4u) + reach_of(first_quad + quad);
        let first = (quad * {{ threads }}u + member - mine.x) * 4u;
{% for pass in range(4 // width) %}
{% set column = "mine.x * 4u" if width == 4 else "mine.x + %du" % (pass * threads_across) %}
        finish(batch, start + vec2({{ column }}, 0u), total_at(first + {{ column }}));
{% endfor %}
    }
}

{% set result = "vec4<f32>" if width == 4 else "f32" %}
fn total_at(first: u32) -> {{ result }} {
    return {% for slice in range(tile.slices) %}{{ ("four_at(first + %du)" if width == 4 else "staged[first + %du]") % (4 * slice * team) }}{{ " + " if not loop.last }}{% endfor %};
}

fn finish(batch: Offsets, place: vec2<u32>, result: {{ result }}) {
    let row = along_m(batch, place.y);
    if all(place < vec2(p.n, p.m)) { emit_out(along_n(row, place.x), result); }
}
