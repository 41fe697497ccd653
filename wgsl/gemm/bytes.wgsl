{#
GEMM arithmetic: a word is four steps of k as signed bytes. Side a is what gemm/rounding.wgsl made of the activations,
and side b a quantised weight. Each team takes one block of the activations from each stage.
#}
{% set has_offsets = "offsets" in accesses | map(attribute="name") %}
fn multiply_add(a: i32, b: i32, partial: i32) -> i32 { return dot4I8Packed(bitcast<u32>(a), bitcast<u32>(b)) + partial; }

// An activation is its byte times its block's unit, and a weight its byte times a scale, plus an offset.
fn carry(batch: Offsets, place: vec2<u32>, step: u32) {
{% if tile.slices > 1 %}
    if step >= end_step { return; }
{% endif %}
{% for quad in range(geometry.a.quads) %}
    let rows{{ quad }} = batch.blocks + step / CARRIED * p.blocks_K + min(place.y + {{ 4 * quad }}u * DOWN, (p.m - 1u) & ~3u);
    let units{{ quad }} = load_blocks(rows{{ quad }});
{% if has_offsets %}
    let totals{{ quad }} = load_blocks(rows{{ quad }} + p.blocks_T);
{% endif %}
{% endfor %}
{% for quad in range(geometry.b.quads) %}
    let columns{{ quad }} = outputs_at(batch, min(place.x + {{ 4 * quad }}u * ACROSS, (p.n - 1u) & ~3u));
    let scales{{ quad }} = scales_of(columns{{ quad }}, step / (p.block_size / 4u));
{% if has_offsets %}
    let offsets{{ quad }} = offsets_of(columns{{ quad }}, step / (p.block_size / 4u));
{% endif %}
{% endfor %}
{% for row in range(tile.thread_rows) %}
{% for column in range(tile.thread_columns) %}
{% set of_row, of_column = "%d[%d]" % (row // 4, row % 4), "%d[%d]" % (column // 4, column % 4) %}
    sums.s{{ row }}_{{ column }} += units{{ of_row }} * (f32(partials.s{{ row }}_{{ column }}) * scales{{ of_column }}{{ " + totals%s * offsets%s" % (of_row, of_column) if has_offsets }});
{% endfor %}
{% endfor %}
    partials = Partials();
}
