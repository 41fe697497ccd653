// ---- Multiplying: queries by keys into scores, and weights by values into sums. ----

struct Scores {
{% for query in queries %}
   {%+ for key in keys %} q{{ query }}_k{{ key }}: f32,{% endfor +%}
{% endfor %}
}

var<private> scores: Scores;

// Four columns of the output for each of a thread's queries, and one of these for each chunk.
struct Sums {
{% for query in queries %}
    q{{ query }}: vec4<f32>,
{% endfor %}
}

{% for chunk in range(geometry.value_chunks) %}
var<private> sums{{ chunk }}: Sums;
{% endfor %}

fn add_to_scores(chunk: u32, seat: Seat) {
    for (var quad = 0u; quad < 8u; quad++) {
{% for query in queries %}
        let q{{ query }} = staged_query(seat.team + {{ query }}u * TEAMS, chunk, quad);
{% endfor %}
{% for key in keys %}
        let k{{ key }} = staged_chunk[(seat.member + {{ 8 * key }}u) * CHUNK_PITCH + quad];
{% for query in queries %}
        scores.q{{ query }}_k{{ key }} = plus_product(scores.q{{ query }}_k{{ key }}, q{{ query }}, k{{ key }});
{% endfor %}
{% endfor %}
    }
}

// Four multiply-adds, where `dot` would take a fifth instruction.
fn plus_product(sum: f32, a: vec4<f32>, b: vec4<f32>) -> f32 { return sum + a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w; }

// Each member of the team has staged the weights of its own keys.
fn with_weighted_values(before: Sums, seat: Seat) -> Sums {
    var sums = before;
    for (var owner = 0u; owner < 8u; owner++) {
{% for four in keys | batch(4) %}
{% set part = loop.index0 %}
{% for key in four %}
        let v{{ key }} = staged_chunk[(owner + {{ 8 * key }}u) * CHUNK_PITCH + seat.member];
{% endfor %}
{% for query in queries %}
        let w{{ query }}_{{ part }} = staged_weights[(seat.team + {{ query }}u * TEAMS) * WEIGHT_PITCH + {{ 8 * part }}u + owner];
        sums.q{{ query }} = sums.q{{ query }}{% for key in four %} + w{{ query }}_{{ part }}[{{ key % 4 }}] * v{{ key }}{% endfor %};
{% endfor %}
{% endfor %}
    }
    return sums;
}
