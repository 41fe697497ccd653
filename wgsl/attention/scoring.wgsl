{#
What both attention kernels share. Variables: masks (those of bias, keep, fill and lengths that are given); causal and
zero_rows (as in lowering/attention_masks.py). The kernel sets queries_in_all, of which label i may hold several runs,
and whole_rounds (true if it never looks past the last key).
#}
// ---- Scoring: which keys count for a query, and how its sums become its output. ----

{% if "lengths" in masks %}
var<private> key_count: u32;

fn valid_keys() -> u32 { return key_count; }
{% else %}
fn valid_keys() -> u32 { return p.j; }
{% endif %}

// The number of keys that the queries before `end` can see. Barriers may depend on it.
fn start_scoring(head: Offsets, end: u32) -> u32 {
{% if "lengths" in masks %}
    let count = min(u32(read_lengths(head)), p.j);
    key_count = count;
{% else %}
    let count = p.j;
{% endif %}
{% if causal == "end" %}
    return count - min(count, {{ queries_in_all }} - min(end, {{ queries_in_all }}));
{% else %}
    return {{ "min(count, end)" if causal else "count" }};
{% endif %}
}

fn masked(head: Offsets, row: u32, key: u32, product: f32) -> f32 {
    var score = product * from_bits(p.scale);
{% if "bias" in masks or "keep" in masks %}
    let at = along_j(along_i(head, min(row, p.i - 1u)), min(key, p.j - 1u));
{% endif %}
{% if "bias" in masks %}
    score += read_bias(at);
{% endif %}
{% if "keep" in masks %}
    score = select({{ "read_fill(at)" if "fill" in masks else "minus_infinity()" }}, score, read_keep(at));
{% endif %}
{% if whole_rounds and "lengths" not in masks %}
    // A plan knows the first of these, and then drops the test.
    var counts = ({{ whole_rounds }}) | (key < p.j);
{% else %}
    var counts = key < valid_keys();
{% endif %}
{% set query = "row" if queries_in_all == "p.i" else "row % " ~ queries_in_all %}
{% if causal == "end" %}
    counts &= key + {{ queries_in_all }} <= {{ query }} + valid_keys();
{% elif causal %}
    counts &= key <= {{ query }};
{% endif %}
    return select(minus_infinity(), score, counts);
}

fn normalised(sums: vec4<f32>, total: f32) -> vec4<f32> {
    let inverse = nan_unless_softmax_exists(1.0 / total, total);
{% if zero_rows == "masked" %}
    return sums * select(0.0, inverse, is_nonzero(total));
{% elif zero_rows == "nan" %}
    return select(sums * inverse, vec4(0.0), is_nan(inverse));
{% else %}
    return sums * inverse;
{% endif %}
}
