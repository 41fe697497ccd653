{#
Variables: tile (queries and keys for each thread); key_chunks and value_chunks (head sizes, in runs of 32); vectors
(the operands that load four at a time); masked; causal; width (outputs that are stored together).
Labels: b, the batch and heads; i, queries; j, keys; D, the head size of what is read, and e that of the output.
#}
{% import "core/teams.wgsl" as teams with context %}
{% set queries, keys = range(tile.queries), range(tile.keys) %}
{% set teams_count, all_keys = threads // 8, 8 * tile.keys %}
{% set query_quads = 8 * key_chunks %}
{% set weight_pitch = all_keys // 4 + 1 %}
{% set loads = range(8 * all_keys // threads) %}
// Attention in one pass, with no scores in memory. A workgroup takes {{ teams_count * tile.queries }} queries and walks the keys {{ all_keys }} at a time,
// rescaling its sums whenever a greater score turns up. Eight threads share each query. Odd pitches avoid bank conflicts.
var<workgroup> staged_queries: array<vec4<f32>, {{ teams_count * tile.queries * (query_quads + 1) }}>;
// 32 columns of the keys, or of the values.
var<workgroup> staged: array<vec4<f32>, {{ all_keys * 9 }}>;
var<workgroup> staged_weights: array<vec4<f32>, {{ teams_count * tile.queries * weight_pitch }}>;
{{ teams.exchange("f32", tile.queries) }}
fn added(a: f32, b: f32) -> f32 { return a + b; }

{{ teams.across("team_max", "f32", tile.queries, "max") }}
{{ teams.across("team_sum", "f32", tile.queries, "added") }}
{# What is fetched ahead is widened only when it is staged, since a conversion would wait for its load. #}
{% set narrow = native_half and accesses | selectattr("name", "in", ["key", "value"]) | map(attribute="bits") | max == 16 %}
{% for name, label in [("query", "i"), ("key", "j"), ("value", "j")] %}
{% set held = "vec4<f16>" if narrow and name != "query" else "vec4<f32>" %}
// Four columns of one row, or zeros past either edge.
fn {{ name }}_quad(head: Offsets, row: u32, column: u32) -> {{ held }} {
{% if name in vectors %}
    let start = along_{{ label }}(head, row).{{ name }} + column * p.{{ name }}_D;
    var quad = {{ held }}();
    if (row < p.{{ label }}) & (column < p.{{ name }}_size_D) { quad = {{ held }}(load_{{ name }}(start)); }
    return quad;
{% else %}
    // Clamped loads: with a branch around each, SwiftShader takes minutes to compile this kernel.
    let start = along_{{ label }}(head, min(row, p.{{ label }} - 1u)).{{ name }};
    let columns = column + vec4(0u, 1u, 2u, 3u);
    let at = start + min(columns, vec4(p.{{ name }}_size_D - 1u)) * p.{{ name }}_D;
    let quad = vec4(load_{{ name }}(at.x), load_{{ name }}(at.y), load_{{ name }}(at.z), load_{{ name }}(at.w));
    return {{ held }}(select(vec4<f32>(), quad, columns < vec4(select(0u, p.{{ name }}_size_D, row < p.{{ label }}))));
{% endif %}
}

{% endfor %}
fn masked_score(head: Offsets, query: u32, key: u32, product: f32) -> f32 {
    var score = product * from_bits(p.scale);
{% if masked %}
    let mask = read_mask(along_j(along_i(head, min(query, p.i - 1u)), min(key, p.j - 1u)));
    score = select(score + mask, mask, bitcast<u32>(mask) == 0xff800000u);
{% endif %}
    return select(minus_infinity(), score, {{ "(key < p.j) & (key <= query)" if causal else "key < p.j" }});
}

// A query that may attend to nothing gives zeros.
fn finish(head: Offsets, query: u32, column: u32, sums: vec4<f32>, total: f32) {
    let row = along_i(head, query);
    let result = sums * select(0.0, 1.0 / total, is_nonzero(total));
{% for lane in range(0, 4, width) %}
    if (query < p.i) & (column + {{ lane }}u < p.e) { emit_out(along_e(row, column + {{ lane }}u), result{{ "[%d]" % lane if width == 1 }}); }
{% endfor %}
}

{# Stage the chunk that was fetched ahead, and start fetching the one after it. #}
{% macro advance(name, first, chunk) %}
        workgroupBarrier();
{% for load in loads %}
        staged[(copied.y + {{ load * teams_count }}u) * 9u + copied.x] = vec4<f32>(ahead{{ load }});
{% endfor %}
        workgroupBarrier();
{% for load in loads %}
        ahead{{ load }} = {{ name }}_quad(head, {{ first }} + copied.y + {{ load * teams_count }}u, {{ 32 * chunk }}u + 4u * copied.x);
{% endfor %}
{%- endmacro %}
fn run(group: u32, thread: u32) {
    let head = along_b(origin(), group % p.b);
    // The last queries go first, since with a causal mask they have the most to do.
    let first_query = (p.groups - 1u - group) / p.b * {{ teams_count * tile.queries }}u;
    // Threads 1 apart share their keys and threads 2 apart their queries, which halves the cost of reading either.
    let team = thread / 16u * 2u + thread % 2u;
    let lane = thread / 2u % 8u;
    let copied = vec2(thread % 8u, thread / 8u);
    var tops: array<f32, {{ tile.queries }}>;
    var totals: array<f32, {{ tile.queries }}>;
{% for query in queries %}
    let row{{ query }} = team + {{ query * teams_count }}u;
    tops[{{ query }}] = -0x1.fffffep+127f; totals[{{ query }}] = 0.0;{% for chunk in range(value_chunks) %} var sums{{ query }}_{{ chunk }} = vec4<f32>();{% endfor %}

{% for chunk in range(key_chunks) %}
    staged_queries[row{{ query }} * {{ query_quads + 1 }}u + {{ 8 * chunk }}u + lane] = query_quad(head, first_query + row{{ query }}, {{ 32 * chunk }}u + 4u * lane);
{% endfor %}
{% endfor %}
{% for load in loads %}
    var ahead{{ load }} = key_quad(head, copied.y + {{ load * teams_count }}u, 4u * copied.x);
{% endfor %}

    let stop = {{ "min(p.j, first_query + %du)" % (teams_count * tile.queries) if causal else "p.j" }};
    for (var first = 0u; first < stop; first += {{ all_keys }}u) {
{% for query in queries %}
        {%+ for key in keys %}var score{{ query }}_{{ key }} = 0.0;{{ " " if not loop.last }}{% endfor %}

{% endfor %}
{% for chunk in range(key_chunks) %}
{{ advance("value", "first", 0) if loop.last else advance("key", "first", chunk + 1) }}
        for (var quad = 0u; quad < 8u; quad++) {
{% for query in queries %}
            let q{{ query }} = staged_queries[row{{ query }} * {{ query_quads + 1 }}u + {{ 8 * chunk }}u + quad];
{% endfor %}
{% for key in keys %}
            let k{{ key }} = staged[(lane + {{ 8 * key }}u) * 9u + quad];
{% for query in queries %}
            score{{ query }}_{{ key }} = score{{ query }}_{{ key }}{% for part in "xyzw" %} + q{{ query }}.{{ part }} * k{{ key }}.{{ part }}{% endfor %};
{% endfor %}
{% endfor %}
        }
{% endfor %}

        var greatest = tops;
{% for query in queries %}
{% for key in keys %}
        score{{ query }}_{{ key }} = masked_score(head, first_query + row{{ query }}, first + lane + {{ 8 * key }}u, score{{ query }}_{{ key }});
        greatest[{{ query }}] = max(greatest[{{ query }}], score{{ query }}_{{ key }});
{% endfor %}
{% endfor %}
        greatest = team_max(thread, greatest);
{% for query in queries %}
        let kept{{ query }} = exp(tops[{{ query }}] - greatest[{{ query }}]);
        totals[{{ query }}] *= kept{{ query }};{% for chunk in range(value_chunks) %} sums{{ query }}_{{ chunk }} *= kept{{ query }};{% endfor %}

{% for four in keys | batch(4) %}
        let weights{{ query }}_{{ loop.index0 }} = exp(vec4({% for key in four %}score{{ query }}_{{ key }}{{ ", " if not loop.last }}{% endfor %}) - greatest[{{ query }}]);
        totals[{{ query }}] += dot(weights{{ query }}_{{ loop.index0 }}, vec4(1.0));
        staged_weights[row{{ query }} * {{ weight_pitch }}u + {{ 8 * loop.index0 }}u + lane] = weights{{ query }}_{{ loop.index0 }};
{% endfor %}
{% endfor %}
        tops = greatest;

{% for chunk in range(value_chunks) %}
{{ advance("key", "first + %du" % all_keys, 0) if loop.last else advance("value", "first", chunk + 1) }}
        for (var owner = 0u; owner < 8u; owner++) {
{% for four in keys | batch(4) %}
{% set half = loop.index0 %}
{% for key in four %}
            let v{{ key }} = staged[(owner + {{ 8 * key }}u) * 9u + lane];
{% endfor %}
{% for query in queries %}
            let w{{ query }}_{{ half }} = staged_weights[row{{ query }} * {{ weight_pitch }}u + {{ 8 * half }}u + owner];
            sums{{ query }}_{{ chunk }} = sums{{ query }}_{{ chunk }}{% for key in four %} + w{{ query }}_{{ half }}[{{ loop.index0 }}] * v{{ key }}{% endfor %};
{% endfor %}
{% endfor %}
        }
{% endfor %}
    }

    totals = team_sum(thread, totals);
{% for query in queries %}
{% for chunk in range(value_chunks) %}
    finish(head, first_query + row{{ query }}, {{ 32 * chunk }}u + 4u * lane, sums{{ query }}_{{ chunk }}, totals[{{ query }}]);
{% endfor %}
{% endfor %}
}
