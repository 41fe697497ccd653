// ---- The running softmax: from scores to weights, and at the end from sums to the output. ----

// For each of a thread's queries: the greatest score so far, and the thread's own sum of exp(score - greatest).
var<private> tops: array<f32, {{ tile.queries }}>;
var<private> totals: array<f32, {{ tile.queries }}>;

// Not -infinity, which would make a NaN of a masked score's weight.
fn start_softmax() {
{% for query in queries %}
    tops[{{ query }}] = lowest_float();
{% endfor %}
}

fn mask_scores(head: Offsets, first_query: u32, first_key: u32) {
{% for query in queries %}
{% for key in keys %}
    scores.q{{ query }}_k{{ key }} = masked(head, first_query + {{ query }}u * TEAMS, first_key + {{ 8 * key }}u, scores.q{{ query }}_k{{ key }});
{% endfor %}
{% endfor %}
}

fn stage_weights(thread: u32, subgroup_size: u32, seat: Seat) {
    var greatest = tops;
{% for query in queries %}
{% for key in keys %}
    greatest[{{ query }}] = max(greatest[{{ query }}], scores.q{{ query }}_k{{ key }});
{% endfor %}
{% endfor %}
    greatest = team_max(thread, subgroup_size, greatest);
{% for query in queries %}

    let kept{{ query }} = exp(tops[{{ query }}] - greatest[{{ query }}]);
    totals[{{ query }}] *= kept{{ query }};
{% for chunk in range(geometry.value_chunks) %}
    sums{{ chunk }}.q{{ query }} *= kept{{ query }};
{% endfor %}
{% for four in keys | batch(4) %}
{% set part = loop.index0 %}
    let weights{{ query }}_{{ part }} = exp(vec4({% for key in four %}scores.q{{ query }}_k{{ key }}{{ ", " if not loop.last }}{% endfor %}) - greatest[{{ query }}]);
    totals[{{ query }}] += dot(weights{{ query }}_{{ part }}, vec4(1.0));
    staged_weights[(seat.team + {{ query }}u * TEAMS) * WEIGHT_PITCH + {{ 8 * part }}u + seat.member] = weights{{ query }}_{{ part }};
{% endfor %}
{% endfor %}
    tops = greatest;
}

fn finish(head: Offsets, query: u32, column: u32, sums: vec4<f32>, total: f32) {
    let result = normalised(sums, total);
    let row = along_i(head, query);
{% for lane in range(0, 4, width) %}
    if (query < p.i) & (column + {{ lane }}u < p.e) { emit_out(along_e(row, column + {{ lane }}u), result{% if width == 1 %}[{{ lane }}]{% endif %}); }
{% endfor %}
}

fn added(a: f32, b: f32) -> f32 { return a + b; }

{{ teams.exchange("f32", tile.queries) }}
{{ teams.across("team_max", "f32", tile.queries, "max") }}
{{ teams.across("team_sum", "f32", tile.queries, "added") }}
