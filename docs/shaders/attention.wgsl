// Rendered from wgsl/attention for scaled_dot_product_attention(float32(1, 16, 64), float32(1, 16, 64), float32(1, 16, 64), is_causal=True).

// Attention in one pass, with no scores in memory. A workgroup takes QUERIES queries and walks the keys KEYS at a time,
// rescaling its sums whenever a greater score turns up. Heads pass through workgroup memory in chunks of 32 columns.
// A team of eight threads shares 1 of the queries. A member scores every eighth key, and sums four columns of each chunk.
const QUERIES = 16u;
const KEYS = 32u;
const TEAMS = 16u;

// Threads 1 apart share their keys and threads 2 apart their queries, which halves the cost of reading either.
struct Seat { team: u32, member: u32 }

fn run(group: u32, thread: u32, subgroup_size: u32) {
    let head = along_b(origin(), group % p.b);
    // The last queries go first, since with a causal mask they have the most to do.
    let first_query = (p.groups - 1u - group) / p.b * QUERIES;
    let seat = Seat(thread / 16u * 2u + thread % 2u, thread / 2u % 8u);
    let stop = start_scoring(head, first_query + QUERIES);
    start_softmax();
    stage_queries(head, first_query, seat);
    // One chunk is always on its way while the one before is used.
    fetch_keys(head, 0u, 0u, thread);

    for (var first = 0u; first < stop; first += KEYS) {
        scores = Scores();
        workgroupBarrier();
        stage_chunk(thread);
        fetch_keys(head, first, 1u, thread);
        add_to_scores(0u, seat);
        workgroupBarrier();
        stage_chunk(thread);
        fetch_values(head, first, 0u, thread);
        add_to_scores(1u, seat);

        mask_scores(head, first_query + seat.team, first + seat.member);
        stage_weights(thread, subgroup_size, seat);

        workgroupBarrier();
        stage_chunk(thread);
        fetch_values(head, first, 1u, thread);
        sums0 = with_weighted_values(sums0, seat);
        workgroupBarrier();
        stage_chunk(thread);
        fetch_keys(head, first + KEYS, 0u, thread);
        sums1 = with_weighted_values(sums1, seat);
    }

    totals = team_sum(thread, subgroup_size, totals);
    finish(head, first_query + seat.team + 0u * TEAMS, 0u + 4u * seat.member, sums0.q0, totals[0]);
    finish(head, first_query + seat.team + 0u * TEAMS, 32u + 4u * seat.member, sums1.q0, totals[0]);
}

// ---- Staging: from the operands to workgroup memory. Odd pitches avoid bank conflicts. ----

const CHUNK_PITCH = 9u;
const WEIGHT_PITCH = 9u;
var<workgroup> staged_chunk: array<vec4<f32>, KEYS * CHUNK_PITCH>;
var<workgroup> staged_weights: array<vec4<f32>, QUERIES * WEIGHT_PITCH>;

const QUERY_PITCH = 17u;
var<workgroup> staged_queries: array<vec4<f32>, QUERIES * QUERY_PITCH>;

fn staged_query(row: u32, chunk: u32, quad: u32) -> vec4<f32> { return staged_queries[row * QUERY_PITCH + 8u * chunk + quad]; }

fn stage_queries(head: Offsets, first_query: u32, seat: Seat) {
    let row0 = seat.team + 0u * TEAMS;
    staged_queries[row0 * QUERY_PITCH + 0u + seat.member] = query_quad(head, first_query + row0, 0u + 4u * seat.member);
    staged_queries[row0 * QUERY_PITCH + 8u + seat.member] = query_quad(head, first_query + row0, 32u + 4u * seat.member);
}

// A thread's part of the next chunk. It is widened only when it is staged, since a conversion would wait for its load.
var<private> ahead0: vec4<f32>;
var<private> ahead1: vec4<f32>;

fn fetch_keys(head: Offsets, first: u32, chunk: u32, thread: u32) {
    ahead0 = key_quad(head, first + thread / 8u + 0u * TEAMS, 32u * chunk + thread % 8u * 4u);
    ahead1 = key_quad(head, first + thread / 8u + 1u * TEAMS, 32u * chunk + thread % 8u * 4u);
}

fn fetch_values(head: Offsets, first: u32, chunk: u32, thread: u32) {
    ahead0 = value_quad(head, first + thread / 8u + 0u * TEAMS, 32u * chunk + thread % 8u * 4u);
    ahead1 = value_quad(head, first + thread / 8u + 1u * TEAMS, 32u * chunk + thread % 8u * 4u);
}

fn stage_chunk(thread: u32) {
    staged_chunk[(thread / 8u + 0u * TEAMS) * CHUNK_PITCH + thread % 8u] = vec4<f32>(ahead0);
    staged_chunk[(thread / 8u + 1u * TEAMS) * CHUNK_PITCH + thread % 8u] = vec4<f32>(ahead1);
    workgroupBarrier();
}

// Four columns of one row, or zeros past either edge.
fn query_quad(head: Offsets, row: u32, column: u32) -> vec4<f32> {
    let start = along_i(head, row).query + column * p.query_D;
    var quad = vec4<f32>();
    if (row < p.i) & (column < p.query_size_D) { quad = vec4<f32>(load_query(start)); }
    return quad;
}

// Four columns of one row, or zeros past either edge.
fn key_quad(head: Offsets, row: u32, column: u32) -> vec4<f32> {
    let start = along_j(head, row).key + column * p.key_D;
    var quad = vec4<f32>();
    if (row < valid_keys()) & (column < p.key_size_D) { quad = vec4<f32>(load_key(start)); }
    return quad;
}

// Four columns of one row, or zeros past either edge.
fn value_quad(head: Offsets, row: u32, column: u32) -> vec4<f32> {
    let start = along_j(head, row).value + column * p.value_D;
    var quad = vec4<f32>();
    if (row < valid_keys()) & (column < p.value_size_D) { quad = vec4<f32>(load_value(start)); }
    return quad;
}

// ---- Multiplying: queries by keys into scores, and weights by values into sums. ----

struct Scores {
    q0_k0: f32, q0_k1: f32, q0_k2: f32, q0_k3: f32,
}

var<private> scores: Scores;

// Four columns of the output for each of a thread's queries, and one of these for each chunk.
struct Sums {
    q0: vec4<f32>,
}

var<private> sums0: Sums;
var<private> sums1: Sums;

fn add_to_scores(chunk: u32, seat: Seat) {
    for (var quad = 0u; quad < 8u; quad++) {
        let q0 = staged_query(seat.team + 0u * TEAMS, chunk, quad);
        let k0 = staged_chunk[(seat.member + 0u) * CHUNK_PITCH + quad];
        scores.q0_k0 = plus_product(scores.q0_k0, q0, k0);
        let k1 = staged_chunk[(seat.member + 8u) * CHUNK_PITCH + quad];
        scores.q0_k1 = plus_product(scores.q0_k1, q0, k1);
        let k2 = staged_chunk[(seat.member + 16u) * CHUNK_PITCH + quad];
        scores.q0_k2 = plus_product(scores.q0_k2, q0, k2);
        let k3 = staged_chunk[(seat.member + 24u) * CHUNK_PITCH + quad];
        scores.q0_k3 = plus_product(scores.q0_k3, q0, k3);
    }
}

// Four multiply-adds, where `dot` would take a fifth instruction.
fn plus_product(sum: f32, a: vec4<f32>, b: vec4<f32>) -> f32 { return sum + a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w; }

// Each member of the team has staged the weights of its own keys.
fn with_weighted_values(before: Sums, seat: Seat) -> Sums {
    var sums = before;
    for (var owner = 0u; owner < 8u; owner++) {
        let v0 = staged_chunk[(owner + 0u) * CHUNK_PITCH + seat.member];
        let v1 = staged_chunk[(owner + 8u) * CHUNK_PITCH + seat.member];
        let v2 = staged_chunk[(owner + 16u) * CHUNK_PITCH + seat.member];
        let v3 = staged_chunk[(owner + 24u) * CHUNK_PITCH + seat.member];
        let w0_0 = staged_weights[(seat.team + 0u * TEAMS) * WEIGHT_PITCH + 0u + owner];
        sums.q0 = sums.q0 + w0_0[0] * v0 + w0_0[1] * v1 + w0_0[2] * v2 + w0_0[3] * v3;
    }
    return sums;
}

// ---- The running softmax: from scores to weights, and at the end from sums to the output. ----

// For each of a thread's queries: the greatest score so far, and the thread's own sum of exp(score - greatest).
var<private> tops: array<f32, 1>;
var<private> totals: array<f32, 1>;

// Not -infinity, which would make a NaN of a masked score's weight.
fn start_softmax() {
    tops[0] = lowest_float();
}

fn mask_scores(head: Offsets, first_query: u32, first_key: u32) {
    scores.q0_k0 = masked(head, first_query + 0u * TEAMS, first_key + 0u, scores.q0_k0);
    scores.q0_k1 = masked(head, first_query + 0u * TEAMS, first_key + 8u, scores.q0_k1);
    scores.q0_k2 = masked(head, first_query + 0u * TEAMS, first_key + 16u, scores.q0_k2);
    scores.q0_k3 = masked(head, first_query + 0u * TEAMS, first_key + 24u, scores.q0_k3);
}

fn stage_weights(thread: u32, subgroup_size: u32, seat: Seat) {
    var greatest = tops;
    greatest[0] = max(greatest[0], scores.q0_k0);
    greatest[0] = max(greatest[0], scores.q0_k1);
    greatest[0] = max(greatest[0], scores.q0_k2);
    greatest[0] = max(greatest[0], scores.q0_k3);
    greatest = team_max(thread, subgroup_size, greatest);

    let kept0 = exp(tops[0] - greatest[0]);
    totals[0] *= kept0;
    sums0.q0 *= kept0;
    sums1.q0 *= kept0;
    let weights0_0 = exp(vec4(scores.q0_k0, scores.q0_k1, scores.q0_k2, scores.q0_k3) - greatest[0]);
    totals[0] += dot(weights0_0, vec4(1.0));
    staged_weights[(seat.team + 0u * TEAMS) * WEIGHT_PITCH + 0u + seat.member] = weights0_0;
    tops = greatest;
}

fn finish(head: Offsets, query: u32, column: u32, sums: vec4<f32>, total: f32) {
    let result = normalised(sums, total);
    let row = along_i(head, query);
    if (query < p.i) & (column + 0u < p.e) { emit_out(along_e(row, column + 0u), result); }
}

fn added(a: f32, b: f32) -> f32 { return a + b; }

var<workgroup> exchanged: array<f32, 128>;

fn team_max(thread: u32, subgroup_size: u32, values: array<f32, 1>) -> array<f32, 1> {
    var total = values;
    var distance = p.team_stride;
    let end = p.team_stride * p.team;
    // Groups of members double in size at each step.
    // What lies beyond a subgroup meets in workgroup memory, up to sixteen at a time.
    while distance < end {
        let reach = min(distance * 16u, end);
        let first = thread & ~(reach - distance);
        workgroupBarrier();
        exchanged[0u + thread] = total[0];
        workgroupBarrier();
        total[0] = exchanged[0u + first];
        for (var other = distance; other < reach; other += distance) {
            total[0] = max(total[0], exchanged[0u + first + other]);
        }
        distance = reach;
    }
    return array<f32, 1>(total[0], );
}

fn team_sum(thread: u32, subgroup_size: u32, values: array<f32, 1>) -> array<f32, 1> {
    var total = values;
    var distance = p.team_stride;
    let end = p.team_stride * p.team;
    // Groups of members double in size at each step.
    // What lies beyond a subgroup meets in workgroup memory, up to sixteen at a time.
    while distance < end {
        let reach = min(distance * 16u, end);
        let first = thread & ~(reach - distance);
        workgroupBarrier();
        exchanged[0u + thread] = total[0];
        workgroupBarrier();
        total[0] = exchanged[0u + first];
        for (var other = distance; other < reach; other += distance) {
            total[0] = added(total[0], exchanged[0u + first + other]);
        }
        distance = reach;
    }
    return array<f32, 1>(total[0], );
}

// ---- Scoring: which keys count for a query, and how its sums become its output. ----

fn valid_keys() -> u32 { return p.j; }

// The number of keys that the queries before `end` can see. Barriers may depend on it.
fn start_scoring(head: Offsets, end: u32) -> u32 {
    let count = p.j;
    return min(count, end);
}

fn masked(head: Offsets, row: u32, key: u32, product: f32) -> f32 {
    var score = product * from_bits(p.scale);
    // A plan knows the first of these, and then drops the test.
    var counts = (p.j % KEYS == 0u) | (key < p.j);
    counts &= key <= row;
    return select(minus_infinity(), score, counts);
}

fn normalised(sums: vec4<f32>, total: f32) -> vec4<f32> {
    let inverse = nan_unless_softmax_exists(1.0 / total, total);
    return sums * select(0.0, inverse, is_nonzero(total));
}

@compute @workgroup_size(128)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    // One axis of a grid holds at most 65,535 workgroups, so long grids are folded in two.
    let group = id.y * p.grid_columns + id.x;
    if group < p.groups {
        run(group, thread, 1u);
    }
}

struct Offsets {
    query: u32,
    key: u32,
    value: u32,
    out: u32,
}

fn origin() -> Offsets { return Offsets(p.query_offset, p.key_offset, p.value_offset, p.out_offset); }

fn along_b(start: Offsets, index: u32) -> Offsets {
    var at = start;
    let rest0 = index;
    at.query += rest0 * p.query_b0;
    at.key += rest0 * p.key_b0;
    at.value += rest0 * p.value_b0;
    at.out += rest0 * p.out_b0;
    return at;
}

fn along_i(start: Offsets, index: u32) -> Offsets {
    var at = start;
    let rest0 = index;
    at.query += rest0 * p.query_i0;
    at.out += rest0 * p.out_i0;
    return at;
}

fn along_j(start: Offsets, index: u32) -> Offsets {
    var at = start;
    let rest0 = index;
    at.key += rest0 * p.key_j0;
    at.value += rest0 * p.value_j0;
    return at;
}

fn along_e(start: Offsets, index: u32) -> Offsets {
    var at = start;
    let rest0 = index;
    at.out += rest0 * p.out_e0;
    return at;
}

@group(0) @binding(0) var<storage, read> query_data: array<vec4<f32>>;
fn load_query(offset: u32) -> vec4<f32> {
    let stored = query_data[offset >> 2u];
    return vec4<f32>(stored);
}

@group(0) @binding(1) var<storage, read> key_data: array<vec4<f32>>;
fn load_key(offset: u32) -> vec4<f32> {
    let stored = key_data[offset >> 2u];
    return vec4<f32>(stored);
}

@group(0) @binding(2) var<storage, read> value_data: array<vec4<f32>>;
fn load_value(offset: u32) -> vec4<f32> {
    let stored = value_data[offset >> 2u];
    return vec4<f32>(stored);
}

@group(0) @binding(3) var<storage, read_write> out_data: array<vec4<f32>>;
fn store_out(offset: u32, value: vec4<f32>) {
    out_data[offset >> 2u] = vec4<f32>(value);
}

fn read_out(at: Offsets, result: vec4<f32>) -> vec4<f32> {
    return result;
}

fn emit_out(at: Offsets, result: vec4<f32>) { store_out(at.out, read_out(at, result)); }

fn from_bits(bits: u32) -> f32 { return bitcast<f32>(bits); }

// A zero that is known only at run time.
fn hidden_zero() -> f32 { return from_bits(p.zero); }

// Metal compiles as if no float were infinite or NaN, and drops code that it can see to use one. Browsers reject them.
fn hidden_constant(bits: u32) -> f32 { return from_bits(bits ^ bitcast<u32>(hidden_zero())); }

fn minus_infinity() -> f32 { return hidden_constant(0xff800000u); }

fn not_a_number() -> f32 { return hidden_constant(0x7fc00000u); }

// The same compiler would take max(x, this) for x.
fn lowest_float() -> f32 { return hidden_constant(0xff7fffffu); }

fn magnitude_bits(x: f32) -> u32 { return bitcast<u32>(x) & 0x7fffffffu; }

fn is_nonzero(x: f32) -> bool { return magnitude_bits(x) != 0u; }

fn is_finite(x: f32) -> bool { return magnitude_bits(x) < 0x7f800000u; }

// A softmax has no value if its exponentials add up to zero, or if one was of NaN: some drivers' exp makes that infinite.
fn nan_unless_softmax_exists(result: f32, sum: f32) -> f32 { return select(not_a_number(), result, is_finite(sum) && is_nonzero(sum)); }

struct Params {
    b: u32,
    e: u32,
    grid_columns: u32,
    groups: u32,
    i: u32,
    j: u32,
    key_D: u32,
    key_b0: u32,
    key_j0: u32,
    key_offset: u32,
    key_size_D: u32,
    out_b0: u32,
    out_e0: u32,
    out_i0: u32,
    out_offset: u32,
    query_D: u32,
    query_b0: u32,
    query_i0: u32,
    query_offset: u32,
    query_size_D: u32,
    scale: u32,
    team: u32,
    team_stride: u32,
    value_D: u32,
    value_b0: u32,
    value_j0: u32,
    value_offset: u32,
    value_size_D: u32,
    zero: u32,
}
@group(0) @binding(4) var<uniform> p: Params;
