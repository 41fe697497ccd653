{#
Variables: tile (lowering/row_product.py); quantization, or none for floats, whose vectors lie `along_k` or not; sets (the
suffixes of the weights' names: one, or two for a pair); norm (rms_norm, layer_norm or none); inputs (a, and the
norm's gain and shift if it has them); ragged (the last step runs past the inputs); held (the type that floats are
fetched as); folded (the threads
that add up their sums by shuffles).
Labels: m, the input's rows; k, the summed axis; n, the outputs; N and K, the same two of a weight of floats.
#}
{% set rows, span = range(tile.rows), tile.span %}
{% set team, parts = threads // 4, threads // folded %}
{% set shares = range((span * tile.steps + 15) // 16 if tile.staged else 0) %}
{% set has_offsets = accesses | selectattr("name", "in", ["offsets", "offsets2"]) | list | length > 0 %}
// A few rows times a weight, where the time goes to reading the weight. A workgroup streams 16 outputs.
// A thread takes four of them, and {{ span }} inputs at a step. A round is {{ tile.steps }} of those for each thread.
const ROUND = {{ team * span * tile.steps }}u;

{% if quantization %}
{% set per_word = 32 // quantization.bits %}
{% for suffix in sets %}
{% include "quantized/weights.wgsl" %}

{% endfor %}
struct Fetched { words: array<vec4<u32>, {{ span // per_word }}>, scales: vec4<{{ held }}>, offsets: vec4<{{ held }}> }

{% for suffix in sets %}
fn fetch{{ suffix }}(output: u32, k: u32) -> Fetched {
    let at = outputs_at{{ suffix }}(origin(), output);
    let words = array({% for word in range(span // per_word) %}words_of{{ suffix }}(at, k / {{ per_word }}u + {{ word }}u), {% endfor %});
    return Fetched(words, vec4<{{ held }}>(scales_of{{ suffix }}(at, k / p.block_size)), vec4<{{ held }}>(offsets_of{{ suffix }}(at, k / p.block_size)));
}

{% endfor %}
{% else %}
alias Fetched = array<vec4<{{ held }}>, {{ span }}>;

{% for suffix in sets %}
{% set b = "b" ~ suffix %}
fn fetch{{ suffix }}(output: u32, k: u32) -> Fetched {
    return Fetched(
{% for first in range(0, span, 4) %}
{% for lane in range(4) %}
{% if along_k %}
        vec4<{{ held }}>(load_{{ b }}(p.{{ b }}_offset + min(output + {{ lane }}u, p.n - 1u) * p.{{ b }}_N + k + {{ first }}u)),
{% else %}
        vec4<{{ held }}>(load_{{ b }}(p.{{ b }}_offset + min(output, (p.n - 1u) & ~3u) + (k + {{ first + lane }}u) * p.{{ b }}_K)),
{% endif %}
{% endfor %}
{% endfor %}
    );
}

{% endfor %}
{% endif %}
struct Sums { {% for row in rows %}row{{ row }}: vec4<f32>, {% endfor %}}
alias Inputs = array<vec4<f32>, {{ tile.rows * span // 4 }}>;

fn plus_step(before: Sums, weights: Fetched, inputs: Inputs, counts: bool) -> Sums {
    var sums = Sums();
{% for first in range(0, span, 4) %}
{% if quantization %}
    let values{{ first }} = mat4x4(
{% for position in range(first, first + 4) %}
{% set shift = position % per_word * quantization.bits %}
{# With offsets, scaling the sums instead would make a NaN of an infinite input. #}
        values_of(weights.words[{{ position // per_word }}]{{ " >> vec4(16u)" if shift >= 16 }}, {{ shift % 16 }}u){{ " * vec4<f32>(weights.scales) + vec4<f32>(weights.offsets)" if has_offsets }},
{% endfor %}
    );
{% else %}
    let values{{ first }} = {{ "transpose" if along_k }}(mat4x4({% for lane in range(4) %}vec4<f32>(weights[{{ first + lane }}]), {% endfor %}));
{% endif %}
{% for row in rows %}
    sums.row{{ row }} = {{ "sums.row%d + " % row if first }}{% for lane in range(4) %}{{ " + " if lane }}values{{ first }}[{{ lane }}] * inputs[{{ (row * span + first) // 4 }}][{{ lane }}]{% endfor %};
{% endfor %}
{% endfor %}
    return Sums({% for row in rows %}select(before.row{{ row }}, before.row{{ row }} + sums.row{{ row }}{{ " * vec4<f32>(weights.scales)" if quantization and not has_offsets }}, counts), {% endfor %});
}

{% for name in inputs %}
fn four_of_{{ name }}(row: Offsets, k: u32) -> vec4<f32> {
{% if ragged %}
    let last = p.k - 1u;
    return present(vec4({% for lane in range(4) %}read_{{ name }}(along_k(row, min(k + {{ lane }}u, last))){{ ", " if not loop.last }}{% endfor %}), k);
{% else %}
    return read_{{ name }}(along_k(row, k));
{% endif %}
}

{% endfor %}
fn present(four: vec4<f32>, k: u32) -> vec4<f32> { return {{ "select(vec4<f32>(), four, k + vec4(0u, 1u, 2u, 3u) < vec4(p.k))" if ragged else "four" }}; }

{% if norm == "layer_norm" %}
// Measuring from the first element removes a large mean before anything is rounded.
var<private> pivot: f32;
var<private> mean: f32;
var<private> factor: f32;

fn deviations(four: vec4<f32>, k: u32) -> vec4<f32> { return present(hidden_four(four - pivot) - mean, k); }

fn hidden_four(x: vec4<f32>) -> vec4<f32> { return bitcast<vec4<f32>>(bitcast<vec4<u32>>(x) | vec4(bitcast<u32>(hidden_zero()))); }
{% else %}
fn deviations(four: vec4<f32>, k: u32) -> vec4<f32> { return four; }
{% endif %}

struct Loaded { {% for name in inputs %}{{ name }}: vec4<f32>, {% endfor %}}

fn loaded(row: Offsets, k: u32) -> Loaded { return Loaded({% for name in inputs %}four_of_{{ name }}(row, k), {% endfor %}); }

fn normal(four: Loaded, k: u32) -> vec4<f32> { return deviations(four.a, k){{ " * factor" if norm == "layer_norm" }}{{ " * four.gain" if "gain" in inputs }}{{ " + four.shift" if "shift" in inputs }}; }
{% if tile.staged %}

var<workgroup> staged: array<vec4<f32>, ROUND / 4u>;
{% endif %}

// All that a thread loads for one round. Past the last input it loads earlier ones again.
struct Round {
{% for step in range(tile.steps) %}
   {%+ for suffix in sets %} weights{{ suffix }}_{{ step }}: Fetched,{% endfor +%}
{% endfor %}
{% for share in shares %}
    inputs{{ share }}: Loaded,
{% endfor %}
}

// A plan knows the first of these, and then drops the test.
fn exists(k: u32) -> bool { return (p.k % ROUND == 0u) | (k < p.k); }

fn or_first(k: u32) -> u32 { return select(0u, k, exists(k)); }

fn step_start(first: u32, step: u32, thread: u32) -> u32 { return first + (step * {{ team }}u + thread / 4u) * {{ span }}u; }

fn share_start(first: u32, share: u32, thread: u32) -> u32 { return first + (share * {{ threads }}u + thread) * 4u % ROUND; }

fn fetch_round(row: Offsets, output: u32, first: u32, thread: u32) -> Round {
    return Round(
{% for step in range(tile.steps) %}
{% for suffix in sets %}
        fetch{{ suffix }}(output, or_first(step_start(first, {{ step }}u, thread))),
{% endfor %}
{% endfor %}
{% for share in shares %}
        loaded(row, or_first(share_start(first, {{ share }}u, thread))),
{% endfor %}
    );
}

var<workgroup> partial_sums: array<vec4<f32>, {{ sets | length * tile.rows * parts * 4 }}>;
{% if sets | length > 1 %}
// The second weight's result, which the sink's term names.
var<private> partner: f32;
{% endif %}

{% for name, type in [("folded_sums", "vec4<f32>"), ("folded_moments", "f32")] %}
fn {{ name }}(own: {{ type }}) -> {{ type }} {
    var sum = own;
{% for bit in range(2, folded.bit_length() - 1) %}
    sum += subgroupShuffleXor(sum, {{ 2 ** bit }}u);
{% endfor %}
    return sum;
}

{% endfor %}
{% if norm %}
var<workgroup> partial_moments: array<f32, {{ parts * (8 if norm == "layer_norm" else 4) }}>;

// This thread's share of the sum of the deviations (0) or of their squares (1).
fn own_moment(which: u32, row: Offsets, thread: u32) -> f32 {
    var sum = 0.0;
    for (var k = thread * 4u; k < p.k; k += {{ threads * 4 }}u) {
        let four = deviations(four_of_a(row, k), k);
        sum += dot(four, select(vec4(1.0), four, which == 1u));
    }
    return sum;
}

fn share_moment(which: u32, own: f32, thread: u32) {
    let sum = folded_moments(own);
    if thread % {{ folded }}u < 4u { partial_moments[{{ "which * %du + " % (parts * 4) if norm == "layer_norm" }}thread / {{ folded }}u * 4u + thread % 4u] = sum; }
}

fn moment(which: u32) -> f32 {
    var sum = 0.0;
    for (var part = 0u; part < {{ parts * 4 }}u; part++) { sum += partial_moments[{{ "which * %du + " % (parts * 4) if norm == "layer_norm" }}part]; }
    return sum / f32(p.k);
}

fn inverse_deviation() -> f32 { return inverseSqrt(moment(1u) + from_bits(p.eps)); }

{% endif %}
fn total(which: u32, column: u32) -> f32 {
    var sum = 0.0;
    for (var part = 0u; part < {{ parts }}u; part++) { sum += partial_sums[(which * {{ parts }}u + part) * 4u + column / 4u][column % 4u]; }
    return sum;
}

fn run(group: u32, thread: u32) {
    let row_groups = (p.m + {{ tile.rows - 1 }}u) / {{ tile.rows }}u;
    let first_row = group % row_groups * {{ tile.rows }}u;
    let first_output = group / row_groups * 16u;
    let output = first_output + thread % 4u * 4u;
{% for row in rows %}
    let row{{ row }} = along_m(origin(), min(first_row + {{ row }}u, p.m - 1u));
{% endfor %}
{% if tile.ahead %}
    // Loads that a later round uses are the only ones that NVIDIA's compiler starts together.
    var ahead = fetch_round(row0, output, 0u, thread);
{% endif %}
{% if norm == "layer_norm" %}
    pivot = four_of_a(row0, 0u).x;
    share_moment(0u, own_moment(0u, row0, thread), thread);
    workgroupBarrier();
    mean = moment(0u);
    share_moment(1u, own_moment(1u, row0, thread), thread);
    workgroupBarrier();
    factor = inverse_deviation();
{% endif %}
{% for suffix in sets %}
    var sums{{ suffix }} = Sums();
{% endfor %}
{% if tile.staged and norm == "rms_norm" %}
    var squares = 0.0;
{% endif %}
    for (var first = 0u; first < p.k; first += ROUND) {
{% if tile.ahead %}
        let now = ahead;
        if first + ROUND < p.k { ahead = fetch_round(row0, output, first + ROUND, thread); }
{% else %}
        let now = fetch_round(row0, output, first, thread);
{% endif %}
{% if tile.staged %}
        if first != 0u { workgroupBarrier(); }
{% for share in shares %}
        if {{ share * threads }}u + thread < ROUND / 4u {
            let k = share_start(first, {{ share }}u, thread);
            staged[(k - first) / 4u] = present(normal(now.inputs{{ share }}, k), k);
{% if norm == "rms_norm" %}
            squares += select(0.0, dot(now.inputs{{ share }}.a, now.inputs{{ share }}.a), exists(k));
{% endif %}
        }
{% endfor %}
        workgroupBarrier();
{% endif %}
{% for step in range(tile.steps) %}
        let k{{ step }} = step_start(first, {{ step }}u, thread);
{% if tile.staged %}
        let inputs{{ step }} = Inputs({% for quad in range(span // 4) %}staged[(k{{ step }} - first) / 4u + {{ quad }}u], {% endfor %});
{% else %}
        let inputs{{ step }} = Inputs({% for row in rows %}{% for offset in range(0, span, 4) %}normal(loaded(row{{ row }}, or_first(k{{ step }}) + {{ offset }}u), k{{ step }} + {{ offset }}u), {% endfor %}{% endfor %});
{% endif %}
{% for suffix in sets %}
        sums{{ suffix }} = plus_step(sums{{ suffix }}, now.weights{{ suffix }}_{{ step }}, inputs{{ step }}, exists(k{{ step }}));
{% endfor %}
{% endfor %}
    }

    let place = thread / {{ folded }}u * 4u + thread % 4u;
    let is_first = thread % {{ folded }}u < 4u;
{% if norm == "rms_norm" %}
    // Its factor can wait for the sums, so it holds up no load.
    share_moment(1u, {{ "squares" if tile.staged else "own_moment(1u, row0, thread)" }}, thread);
{% endif %}
{% for suffix in sets %}
{% set set_index = loop.index0 %}
{% for row in rows %}
    sums{{ suffix }}.row{{ row }} = folded_sums(sums{{ suffix }}.row{{ row }});
    if is_first { partial_sums[{{ (set_index * tile.rows + row) * parts * 4 }}u + place] = sums{{ suffix }}.row{{ row }}; }
{% endfor %}
{% endfor %}
    workgroupBarrier();

    let row = thread / 16u;
    let column = thread % 16u;
    if (row >= {{ tile.rows }}u) | (first_row + row >= p.m) | (first_output + column >= p.n) { return; }
{% if norm == "rms_norm" %}
    let scale = inverse_deviation();
{% endif %}
{% if sets | length > 1 %}
    partner = total({{ tile.rows }}u + row, column){{ " * scale" if norm == "rms_norm" }};
{% endif %}
    emit_out(along_n(along_m(origin(), first_row + row), first_output + column), total(row, column){{ " * scale" if norm == "rms_norm" }});
}
