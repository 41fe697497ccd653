{#
Fused attention. docs/shaders/attention.wgsl is this file and its three parts, rendered for one small tile.
Variables: geometry and tile (lowering/attention_geometry.py); vectors (the operands that load four at a time); held (the
type that keys and values are fetched as); masks, causal and zero_rows (see scoring.wgsl); width (outputs that are stored together).
Labels: b, the batch and heads; i, queries; j, keys; D, the head size of what is read, and e that of the output.
#}
{% import "core/teams.wgsl" as teams with context %}
{% set in_teams = true %}
{% set queries_in_all, whole_rounds = "p.i", "p.j % KEYS == 0u" %}
{% set queries, keys = range(tile.queries), range(tile.keys) %}
// Attention in one pass, with no scores in memory. A workgroup takes QUERIES queries and walks the keys KEYS at a time,
// rescaling its sums whenever a greater score turns up. Heads pass through workgroup memory in chunks of 32 columns.
// A team of eight threads shares {{ tile.queries }} of the queries. A member scores every eighth key, and sums four columns of each chunk.
const QUERIES = {{ tile.all_queries }}u;
const KEYS = {{ tile.all_keys }}u;
const TEAMS = {{ tile.teams }}u;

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
{% for chunk in range(geometry.key_chunks) %}
        workgroupBarrier();
{% if tile.lean %}
{% for query in queries %}
        staged_weights[(seat.team + {{ query }}u * TEAMS) * WEIGHT_PITCH + seat.member] = query{{ query }}_{{ chunk }};
{% endfor %}
{% endif %}
        stage_chunk(thread);
{% if loop.last %}
        fetch_values(head, first, 0u, thread);
{% else %}
        fetch_keys(head, first, {{ chunk + 1 }}u, thread);
{% endif %}
        add_to_scores({{ chunk }}u, seat);
{% endfor %}

        mask_scores(head, first_query + seat.team, first + seat.member);
{% if tile.lean %}
        workgroupBarrier();
{% endif %}
        stage_weights(thread, subgroup_size, seat);

{% for chunk in range(geometry.value_chunks) %}
{% if not (tile.lean and loop.first) %}
        workgroupBarrier();
{% endif %}
        stage_chunk(thread);
{% if loop.last %}
        fetch_keys(head, first + KEYS, 0u, thread);
{% else %}
        fetch_values(head, first, {{ chunk + 1 }}u, thread);
{% endif %}
        sums{{ chunk }} = with_weighted_values(sums{{ chunk }}, seat);
{% endfor %}
    }

    totals = team_sum(thread, subgroup_size, totals);
{% for query in queries %}
{% for chunk in range(geometry.value_chunks) %}
    finish(head, first_query + seat.team + {{ query }}u * TEAMS, {{ 32 * chunk }}u + 4u * seat.member, sums{{ chunk }}.q{{ query }}, totals[{{ query }}]);
{% endfor %}
{% endfor %}
}

{% include "attention/staging.wgsl" %}

{% include "attention/multiplying.wgsl" %}

{% include "attention/softmax.wgsl" %}

{% include "attention/scoring.wgsl" %}
