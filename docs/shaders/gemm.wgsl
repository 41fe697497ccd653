// Rendered from wgsl/gemm for matmul(float32(64, 64), float32(64, 64)).

// A workgroup computes one tile of the output. It stages DEPTH steps of k from both operands in workgroup memory, and
// multiplies them while the next are on their way. Each thread keeps 4 x 4 sums. Pairs are (column, row).
const TILE = vec2(32u, 32u);
const DEPTH = 8u;
const THREADS = 64u;
// A team of ACROSS x DOWN threads covers the tile. Each of the TEAMS takes SHARE of the staged steps.
const ACROSS = 8u;
const DOWN = 8u;
const TEAM = 64u;
const TEAMS = 1u;
const SHARE = 8u;

// The workgroup's position along b, and its first step of k and one past its last.
var<private> batch_index: u32;
var<private> first_step: u32;
var<private> end_step: u32;

fn run(group: u32, given_thread: u32) {
    // Told the range, a compiler finds that the thread's loads lie a fixed distance apart.
    let thread = given_thread % THREADS;
    let tiles = (vec2(p.n, p.m) + (TILE - 1u)) / TILE;
    let corner = vec2(group % tiles.x, group / tiles.x % tiles.y) * TILE;
    let layer = group / (tiles.x * tiles.y);
    let part = layer % p.s;
    let first = part * p.depth;
    let length = min(p.k - first, p.depth);
    batch_index = layer / p.s;
    first_step = first;
    end_step = first + length;
    let batch = along_s(along_b(origin(), batch_index), part);
    let mine = block_of(thread % TEAM);
    let first_quad = thread / TEAM * (SHARE / 4u);

    let sources = find_sources(batch, corner, thread);
    var stage = 0u;
    stage_all(stage, thread, sources, fetch_all(sources, first));
    workgroupBarrier();
    for (var done = DEPTH; done < length; done += DEPTH) {
        let ahead = fetch_all(sources, first + done);
        multiply_share(stage, first_quad, mine);
        stage = free_stage(stage);
        stage_all(stage, thread, sources, ahead);
        workgroupBarrier();
    }

    // The last stage may be only partly filled.
    let left = select(0u, p.k % DEPTH, part == p.s - 1u);
    if left == 0u {
        multiply_share(stage, first_quad, mine);
    } else {
        for (var step = first_quad * 4u; step < min(left, first_quad * 4u + SHARE); step++) {
            multiply_step(stage, step / 4u, step % 4u, mine);
        }
    }
    finish_all(batch, corner, thread, mine);
}

// A thread's first block of 4 x 4 sums. Neighbours form a compact patch, so a subgroup reads few distinct lines.
fn block_of(member: u32) -> vec2<u32> {
    const STRIP = 8u;
    return vec2(member % STRIP + member / (STRIP * DOWN) * STRIP, member / STRIP % DOWN);
}

// ---- Staging: from the operands to workgroup memory. A line is a row of a, or a column of b. ----

var<workgroup> staged: array<f32, 640>;

fn four_at(first: u32) -> vec4<f32> { return vec4(staged[first], staged[first + 1u], staged[first + 2u], staged[first + 3u]); }

fn put_four(first: u32, four: vec4<f32>) { put_apart(first, 1u, four); }

fn put_apart(first: u32, stride: u32, four: vec4<f32>) {
    staged[first] = four.x;
    staged[first + stride] = four.y;
    staged[first + 2u * stride] = four.z;
    staged[first + 3u * stride] = four.w;
}

// The stage to write next, once no thread reads it.
fn free_stage(current: u32) -> u32 {
    workgroupBarrier();
    return current;
}

// What a thread copies at each turn: where its four elements lie in the tile, as (line, step), and in the operand.
struct Sources {
    place_a0: vec2<u32>, cursors_a0: Cursors_a,
    place_b0: vec2<u32>, cursors_b0: Cursors_b,
}

struct Fetched {
    a0: vec4<f32>,
    b0: vec4<f32>,
}

fn find_sources(batch: Offsets, corner: vec2<u32>, thread: u32) -> Sources {
    var sources: Sources;
    sources.place_a0 = place_a(thread + 0u);
    sources.cursors_a0 = start_a(batch, corner.y + sources.place_a0.x);
    sources.place_b0 = place_b(thread + 0u);
    sources.cursors_b0 = start_b(batch, corner.x + sources.place_b0.x);
    return sources;
}

fn fetch_all(sources: Sources, k: u32) -> Fetched {
    return Fetched(
        next_a(sources.cursors_a0, k + sources.place_a0.y),
        next_b(sources.cursors_b0, k + sources.place_b0.y),
    );
}

fn stage_all(stage: u32, thread: u32, sources: Sources, fetched: Fetched) {
    stage_a(stage, sources.place_a0, fetched.a0);
    stage_b(stage, sources.place_b0, fetched.b0);
}

// In a, neighbours lie along k, so each load gives four steps of one line.
fn place_a(index: u32) -> vec2<u32> {
    let run = index / 2u;
    return vec2(run % 32u, (run / 32u * 2u + index % 2u) * 4u);
}

// Each four steps have four rows. Interleaved and padded, they spread a subgroup's writes over all banks.
fn row_a(stage: u32, k_quad: u32, row: u32) -> u32 { return stage * 640u + 0u + (row * (DEPTH / 4u) + k_quad) * 48u; }

// Transposed on the way: a step to a row.
fn stage_a(stage: u32, place: vec2<u32>, four: vec4<f32>) { put_apart(row_a(stage, place.y / 4u, 0u) + place.x, DEPTH / 4u * 48u, four); }

struct Cursors_a { lines: array<Cursor_a, 1> }

// Lines past the edge repeat the last; their sums are never stored.
fn start_a(batch: Offsets, line: u32) -> Cursors_a {
    let last = p.m - 1u;
    return Cursors_a(array<Cursor_a, 1>(
        seek_a(batch, min(line + 0u, last)),
    ));
}

// So do steps past the end, which are never multiplied. A branch here would make the load wait.
fn next_a(cursors: Cursors_a, k: u32) -> vec4<f32> {
    return fetch_a(cursors.lines[0], min(k / 4u, (p.k - 1u) / 4u) * 4u);
}

alias Cursor_a = Offsets;

fn seek_a(batch: Offsets, line: u32) -> Offsets { return along_m(batch, line); }

fn fetch_a(cursor: Offsets, k: u32) -> vec4<f32> { return read_a(along_k(cursor, k)); }

// In b, the lines lie side by side, so each load gives one step of four lines.
fn place_b(index: u32) -> vec2<u32> { return vec2(index % 8u * 4u, index / 8u); }

fn row_b(stage: u32, k_quad: u32, row: u32) -> u32 { return stage * 640u + 384u + (k_quad * 4u + row) * 32u; }

fn stage_b(stage: u32, place: vec2<u32>, four: vec4<f32>) { put_four(row_b(stage, place.y / 4u, place.y % 4u) + place.x, four); }

struct Cursors_b { lines: array<Cursor_b, 1> }

// Lines past the edge repeat the last; their sums are never stored.
fn start_b(batch: Offsets, line: u32) -> Cursors_b {
    let last = (p.n - 1u) & ~3u;
    return Cursors_b(array<Cursor_b, 1>(
        seek_b(batch, min(line + 0u, last)),
    ));
}

// So do steps past the end, which are never multiplied. A branch here would make the load wait.
fn next_b(cursors: Cursors_b, k: u32) -> vec4<f32> {
    return fetch_b(cursors.lines[0], min(k, p.k - 1u));
}

alias Cursor_b = Offsets;

fn seek_b(batch: Offsets, line: u32) -> Offsets { return along_n(batch, line); }

fn fetch_b(cursor: Offsets, k: u32) -> vec4<f32> { return read_b(along_k(cursor, k)); }

// ---- Multiplying: from workgroup memory to each thread's sums. ----

// Named scalars are sure to stay in registers, and a compiler may give each whichever register suits it.
struct Sums {
    s0_0: f32, s0_1: f32, s0_2: f32, s0_3: f32,
    s1_0: f32, s1_1: f32, s1_2: f32, s1_3: f32,
    s2_0: f32, s2_1: f32, s2_2: f32, s2_3: f32,
    s3_0: f32, s3_1: f32, s3_2: f32, s3_3: f32,
}

var<private> sums: Sums;

fn multiply_share(stage: u32, first_quad: u32, mine: vec2<u32>) {
    multiply_four_steps(stage, first_quad + 0u, mine);
    multiply_four_steps(stage, first_quad + 1u, mine);
}

fn multiply_four_steps(stage: u32, k_quad: u32, mine: vec2<u32>) {
    multiply_step(stage, k_quad, 0u, mine);
    multiply_step(stage, k_quad, 1u, mine);
    multiply_step(stage, k_quad, 2u, mine);
    multiply_step(stage, k_quad, 3u, mine);
}

// Back and forth, so that each product shares a factor with the one before.
fn multiply_step(stage: u32, k_quad: u32, step: u32, mine: vec2<u32>) {
    let a0 = lines_a(stage, k_quad, step, mine.y + 0u);
    let b0 = lines_b(stage, k_quad, step, mine.x + 0u);
    sums.s0_0 += a0[0] * b0[0]; sums.s0_1 += a0[0] * b0[1]; sums.s0_2 += a0[0] * b0[2]; sums.s0_3 += a0[0] * b0[3];
    sums.s1_3 += a0[1] * b0[3]; sums.s1_2 += a0[1] * b0[2]; sums.s1_1 += a0[1] * b0[1]; sums.s1_0 += a0[1] * b0[0];
    sums.s2_0 += a0[2] * b0[0]; sums.s2_1 += a0[2] * b0[1]; sums.s2_2 += a0[2] * b0[2]; sums.s2_3 += a0[2] * b0[3];
    sums.s3_3 += a0[3] * b0[3]; sums.s3_2 += a0[3] * b0[2]; sums.s3_1 += a0[3] * b0[1]; sums.s3_0 += a0[3] * b0[0];
}

// One step of four lines.
fn lines_a(stage: u32, k_quad: u32, step: u32, line_quad: u32) -> vec4<f32> {
    return four_at(row_a(stage, k_quad, step) + line_quad * 4u);
}

// One step of four lines.
fn lines_b(stage: u32, k_quad: u32, step: u32, line_quad: u32) -> vec4<f32> {
    return four_at(row_b(stage, k_quad, step) + line_quad * 4u);
}

// ---- Finishing: from the sums, through the epilogue, to the output. ----

alias Outputs = vec4<f32>;

fn finish_all(batch: Offsets, corner: vec2<u32>, thread: u32, mine: vec2<u32>) {
    finish(batch, corner + mine * 4u + reach_of(0u), vec4(sums.s0_0, sums.s0_1, sums.s0_2, sums.s0_3));
    finish(batch, corner + mine * 4u + reach_of(1u), vec4(sums.s1_0, sums.s1_1, sums.s1_2, sums.s1_3));
    finish(batch, corner + mine * 4u + reach_of(2u), vec4(sums.s2_0, sums.s2_1, sums.s2_2, sums.s2_3));
    finish(batch, corner + mine * 4u + reach_of(3u), vec4(sums.s3_0, sums.s3_1, sums.s3_2, sums.s3_3));
}

// Where a thread's `quad`th four sums belong, from the corner of its first block.
fn reach_of(quad: u32) -> vec2<u32> {
    let row = quad / 1u;
    return vec2(quad % 1u * (4u * ACROSS), row / 4u * (4u * DOWN) + row % 4u);
}

fn finish(batch: Offsets, place: vec2<u32>, outputs: Outputs) {
    let row = along_m(batch, place.y);
    if all(place < vec2(p.n, p.m)) { emit_out(along_n(row, place.x), outputs); }
}

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    // One axis of a grid holds at most 65,535 workgroups, so long grids are folded in two.
    let group = id.y * p.grid_columns + id.x;
    if group < p.groups {
        run(group, thread);
    }
}

struct Offsets {
    a: u32,
    b: u32,
    out: u32,
}

fn origin() -> Offsets { return Offsets(p.a_offset, p.b_offset, p.out_offset); }

fn along_b(start: Offsets, index: u32) -> Offsets {
    var at = start;
    let rest0 = index;
    at.a += rest0 * p.a_b0;
    at.b += rest0 * p.b_b0;
    at.out += rest0 * p.out_b0;
    return at;
}

fn along_m(start: Offsets, index: u32) -> Offsets {
    var at = start;
    let rest0 = index;
    at.a += rest0 * p.a_m0;
    at.out += rest0 * p.out_m0;
    return at;
}

fn along_k(start: Offsets, index: u32) -> Offsets {
    var at = start;
    let rest0 = index;
    at.a += rest0 * p.a_k0;
    at.b += rest0 * p.b_k0;
    return at;
}

fn along_n(start: Offsets, index: u32) -> Offsets {
    var at = start;
    let rest0 = index;
    at.b += rest0 * p.b_n0;
    at.out += rest0 * p.out_n0;
    return at;
}

fn along_s(start: Offsets, index: u32) -> Offsets {
    var at = start;
    let rest0 = index;
    at.out += rest0 * p.out_s0;
    return at;
}

@group(0) @binding(0) var<storage, read> a_data: array<vec4<f32>>;
fn load_a(offset: u32) -> vec4<f32> {
    let stored = a_data[offset >> 2u];
    return vec4<f32>(stored);
}

@group(0) @binding(1) var<storage, read> b_data: array<vec4<f32>>;
fn load_b(offset: u32) -> vec4<f32> {
    let stored = b_data[offset >> 2u];
    return vec4<f32>(stored);
}

@group(0) @binding(2) var<storage, read_write> out_data: array<vec4<f32>>;
fn store_out(offset: u32, value: vec4<f32>) {
    out_data[offset >> 2u] = vec4<f32>(value);
}

fn read_a(at: Offsets) -> vec4<f32> {
    let x0 = load_a(at.a);
    return x0;
}

fn read_b(at: Offsets) -> vec4<f32> {
    let x0 = load_b(at.b);
    return x0;
}

fn read_out(at: Offsets, result: vec4<f32>) -> vec4<f32> {
    return result;
}

fn emit_out(at: Offsets, result: vec4<f32>) { store_out(at.out, read_out(at, result)); }

struct Params {
    a_b0: u32,
    a_k0: u32,
    a_m0: u32,
    a_offset: u32,
    b_b0: u32,
    b_k0: u32,
    b_n0: u32,
    b_offset: u32,
    depth: u32,
    grid_columns: u32,
    groups: u32,
    k: u32,
    m: u32,
    n: u32,
    out_b0: u32,
    out_m0: u32,
    out_n0: u32,
    out_offset: u32,
    out_s0: u32,
    s: u32,
}
@group(0) @binding(3) var<uniform> p: Params;
