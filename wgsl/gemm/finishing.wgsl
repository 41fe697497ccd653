// ---- Finishing: from the sums, through the epilogue, to the output. ----

alias Outputs = {{ "f32" | lanes(width) }};

{% macro four_sums(quad) %}
{% set row, first = geometry.quads[quad] %}
vec4(sums.s{{ row }}_{{ first }}, sums.s{{ row }}_{{ first + 1 }}, sums.s{{ row }}_{{ first + 2 }}, sums.s{{ row }}_{{ first + 3 }})
{%- endmacro %}
{% if tile.slices == 1 and width == 4 %}
fn finish_all(batch: Offsets, corner: vec2<u32>, thread: u32, mine: vec2<u32>) {
{% for quad in range(geometry.quads | length) %}
    finish(batch, corner + mine * 4u + reach_of({{ quad }}u), {{ four_sums(quad) }});
{% endfor %}
}
{% else %}
{% set put, get = ("pass_four", "passed_at") if arithmetic.carried else ("put_four", "four_at" if width == 4 else "one_at") %}
{% if arithmetic.carried %}
// The staged words are of another type, so the sums have memory of their own.
var<workgroup> passed: array<vec4<f32>, {{ threads * geometry.turns[0] | length }}>;

fn pass_four(first: u32, four: vec4<f32>) { passed[first / 4u] = four; }

fn passed_at(first: u32) -> Outputs { return passed[first / 4u]{{ "[first % 4u]" if width == 1 }}; }

{% endif %}
// The sums pass through workgroup memory, as many at a time as fit there. That adds up the teams' shares, and gives
// neighbouring outputs to neighbouring threads.
fn finish_all(batch: Offsets, corner: vec2<u32>, thread: u32, mine: vec2<u32>) {
{% for turn in geometry.turns %}
    workgroupBarrier();
{% for quad in turn %}
    {{ put }}(({{ loop.index0 }}u * THREADS + thread) * 4u, {{ four_sums(quad) }});
{% endfor %}
    workgroupBarrier();
    finish_staged(batch, corner, thread, mine, {{ turn.start }}u, {{ turn | length }}u);
{% endfor %}
}

// A thread stays in its own rows, and the teams take those in turn.
fn finish_staged(batch: Offsets, corner: vec2<u32>, thread: u32, mine: vec2<u32>, first_quad: u32, quads: u32) {
    for (var quad = thread / TEAM; quad < quads; quad += TEAMS) {
        let start = corner + vec2(0u, mine.y * 4u) + reach_of(first_quad + quad);
        let first = (quad * THREADS + thread % TEAM - mine.x) * 4u;
{% for turn in range(4 // width) %}
        let column{{ turn }} = mine.x * {{ width }}u + {{ turn }}u * ACROSS;
        finish(batch, start + vec2(column{{ turn }}, 0u), total_at(first + column{{ turn }}));
{% endfor %}
    }
}

fn total_at(first: u32) -> Outputs {
    return {{ get }}(first){% for team in range(1, tile.slices) %} + {{ get }}(first + {{ 4 * team }}u * TEAM){% endfor %};
}
{% endif %}

// Where a thread's `quad`th four sums belong, from the corner of its first block.
fn reach_of(quad: u32) -> vec2<u32> {
    let row = quad / {{ geometry.b.quads }}u;
    return vec2(quad % {{ geometry.b.quads }}u * (4u * ACROSS), row / 4u * (4u * DOWN) + row % 4u);
}

fn finish(batch: Offsets, place: vec2<u32>, outputs: Outputs) {
    let row = along_m(batch, place.y);
    if all(place < vec2(p.n, p.m)) { emit_out(along_n(row, place.x), {{ "without_gaps(batch, place, outputs)" if geometry.a.loader.has_gaps else "outputs" }}); }
}
{% if geometry.a.loader.has_gaps %}
{% set times = " * %du" % arithmetic.elements_in_word if arithmetic.carried %}

// A NaN may be only an infinite weight times the zero that fills a gap, so those sums are made again, one at a time.
fn without_gaps(batch: Offsets, place: vec2<u32>, outputs: Outputs) -> Outputs {
    var mended = vec4(outputs);
    if is_nan(dot(abs(mended), vec4(1.0))) {
        let cursor = seek_a(batch, place.y);
        for (var lane = 0u; lane < {{ width }}u; lane++) {
            var sum = 0.0;
            for (var k = first_step{{ times }}; k < end_step{{ times }} && !is_nan(sum); k += 4u) {
                if !is_gap_a(cursor, k) { sum += dot(fetch_a(cursor, k), four_weights(batch, place.x + lane, k)); }
            }
            mended = select(mended, vec4(sum), vec4(0u, 1u, 2u, 3u) == vec4(lane));
        }
    }
    return mended{{ ".x" if width == 1 }};
}

fn four_weights(batch: Offsets, column: u32, k: u32) -> vec4<f32> {
{% if geometry.b.loader.along_k %}
    return next_b(start_b(batch, column), k);
{% else %}
    let cursors = start_b(batch, column & ~3u);
    return vec4({% for step in range(4) %}next_b(cursors, k + {{ step }}u)[column % 4u], {% endfor %});
{% endif %}
}
{% endif %}
