{#
A matrix product. docs/shaders/gemm.wgsl is this file and its three parts, rendered for one small tile.
Variables: tile (lowering/tiles.py); geometry (lowering/gemm_geometry.py); arithmetic (lowering/arithmetics.py);
width (outputs that are stored together).
Labels: m and n, the output's rows and columns; k, the summed axis; b, the batch; s, the parts that k is split into.
A packed arithmetic adds a fourth part, gemm/carrying.wgsl. A step is then one word, which holds several of k.
#}
{% set steps = "p.words" if arithmetic.carried else "p.k" %}
// A workgroup computes one tile of the output. It stages DEPTH steps of k from both operands in workgroup memory, and
// multiplies them while the next are on their way. Each thread keeps {{ tile.thread_rows }} x {{ tile.thread_columns }} sums. Pairs are (column, row).
const TILE = vec2({{ tile.columns }}u, {{ tile.rows }}u);
const DEPTH = {{ tile.depth }}u;
const THREADS = {{ threads }}u;
// A team of ACROSS x DOWN threads covers the tile. Each of the TEAMS takes SHARE of the staged steps.
const ACROSS = {{ geometry.b.spacing }}u;
const DOWN = {{ geometry.a.spacing }}u;
const TEAM = {{ geometry.team }}u;
const TEAMS = {{ tile.slices }}u;
const SHARE = {{ geometry.share }}u;

// The workgroup's position along b, and its first step of k and one past its last.
var<private> batch_index: u32;
var<private> first_step: u32;
var<private> end_step: u32;

fn run(group: u32, given_thread: u32) {
{% if width == 4 %}
    // Told the range, a compiler finds that the thread's loads lie a fixed distance apart.
    let thread = given_thread % THREADS;
{% else %}
    // The hint that helps aligned products slows ragged ones.
    let thread = given_thread;
{% endif %}
    let tiles = (vec2(p.n, p.m) + (TILE - 1u)) / TILE;
    let corner = vec2(group % tiles.x, group / tiles.x % tiles.y) * TILE;
    let layer = group / (tiles.x * tiles.y);
    let part = layer % p.s;
    let first = part * p.depth;
    let length = min({{ steps }} - first, p.depth);
    batch_index = layer / p.s;
    first_step = first;
    end_step = first + length;
    let batch = along_s(along_b(origin(), batch_index), part);
    let mine = block_of(thread % TEAM);
    let first_quad = thread / TEAM * (SHARE / 4u);

    let sources = find_sources(batch, corner, thread);
    var stage = 0u;
    stage_all(stage, thread, sources, fetch_all(sources, first));
{% if geometry.barrier_after_loads %}
    for (var done = DEPTH; done < length; done += DEPTH) {
        // Ahead of the barrier, these loads cannot be put off to save registers.
        let ahead = fetch_all(sources, first + done);
        workgroupBarrier();
        multiply_share(stage, first_quad, mine);
{% if arithmetic.carried %}
        if is_time_to_carry(done) { carry(batch, corner + mine * 4u, first + done - DEPTH + first_quad * 4u); }
{% endif %}
        stage = free_stage(stage);
        stage_all(stage, thread, sources, ahead);
    }
    workgroupBarrier();
{% else %}
    workgroupBarrier();
    for (var done = DEPTH; done < length; done += DEPTH) {
        let ahead = fetch_all(sources, first + done);
        multiply_share(stage, first_quad, mine);
{% if arithmetic.carried %}
        if is_time_to_carry(done) { carry(batch, corner + mine * 4u, first + done - DEPTH + first_quad * 4u); }
{% endif %}
        stage = free_stage(stage);
        stage_all(stage, thread, sources, ahead);
        workgroupBarrier();
    }
{% endif %}

    // The last stage may be only partly filled.
    let left = select(0u, {{ steps }} % DEPTH, part == p.s - 1u);
    if left == 0u {
        multiply_share(stage, first_quad, mine);
    } else {
        for (var step = first_quad * 4u; step < min(left, first_quad * 4u + SHARE); step++) {
            multiply_step(stage, step / 4u, step % 4u, mine);
        }
    }
{% if arithmetic.carried %}
    carry(batch, corner + mine * 4u, first + (length - 1u) / DEPTH * DEPTH + first_quad * 4u);
{% endif %}
    finish_all(batch, corner, thread, mine);
}

// A thread's first block of 4 x 4 sums. Neighbours form a compact patch, so a subgroup reads few distinct lines.
fn block_of(member: u32) -> vec2<u32> {
    const STRIP = {{ geometry.strip }}u;
    return vec2(member % STRIP + member / (STRIP * DOWN) * STRIP, member / STRIP % DOWN);
}

{% include "gemm/staging.wgsl" %}

{% include "gemm/multiplying.wgsl" %}

{% if arithmetic.carried %}
{% include "gemm/carrying.wgsl" %}

{% endif %}
{% include "gemm/finishing.wgsl" %}
