{#
Variables: layout, members, key_quads and value_quads (lowering/attend_few.py); shuffles (a team lies within a subgroup);
held (the type that keys and values are fetched as); appends (a new key and value go into the cache); result ("output", or "share" for one part of the keys); merges (the
values are such shares, and there are no queries or keys); masks, causal and zero_rows (see scoring.wgsl).
Labels: b, the heads of the keys; i, the rows that share them, in runs of p.queries; j, keys; s, the parts that the keys are
split into; D, the head size of what is read, and e that of the output; q, k and v, all of the query, new key and new value.
#}
{% import "core/teams.wgsl" as teams with context %}
{% set in_teams = true %}
{% set queries_in_all, whole_rounds = "p.queries", none %}
{% set rows, team_count = range(layout.rows), threads // members %}
{% set fetched = [("value", value_quads)] if merges else [("key", key_quads), ("value", value_quads)] %}
{% set key_width, value_width = 4 * members * key_quads, 4 * members * value_quads %}
// Attention for a few queries, where the time goes to reading the keys. A workgroup takes ROWS rows that share them.
// Each team of MEMBERS threads keeps a running softmax over keys of its own, and at the end the teams' are merged.
const ROWS = {{ layout.rows }}u;
const MEMBERS = {{ members }}u;
const TEAMS = {{ team_count }}u;
const ROUND = {{ layout.keys }}u * TEAMS;

// A member's columns of one key, value or query: every MEMBERSth four.
alias Key = array<vec4<f32>, {{ key_quads }}>;
alias Value = array<vec4<f32>, {{ value_quads }}>;
// The greatest score so far, the sum of exp(score - top), and the values with those weights.
struct Running { top: f32, total: f32, sums: Value }

{% macro absorb(count) %}
{% if not merges %}
        var products = array<f32, {{ count * layout.rows }}>({% for row in rows %}{% for n in range(count) %}product(query{{ row }}, key{{ n }}), {% endfor %}{% endfor %});
        products = team_sum{{ count }}(thread, subgroup_size, products);
{% endif %}
{% for row in rows %}
        {
{% for n in range(count) %}
{% if merges %}
            let score{{ n }} = select(lowest_float(), key{{ n }}.x, index{{ n }} < p.j);
{% else %}
            let score{{ n }} = select(minus_infinity(), masked(head, first_row + {{ row }}u, index{{ n }}, products[{{ row * count + n }}]), is_mine{{ n }});
{% endif %}
{% endfor %}
            running{{ row }} = raised(running{{ row }}, {% for n in range(1, count) %}max(score{{ n }}, {% endfor %}score0{{ ")" * (count - 1) }});
{% for n in range(count) %}
            running{{ row }} = added(running{{ row }}, Running(score{{ n }}, {{ "key%d.y" % n if merges else "1.0" }}, value{{ n }}));
{% endfor %}
        }
{% endfor %}
{% endmacro %}
fn run(group: u32, thread: u32, subgroup_size: u32) {
    let row_groups = (p.i + ROWS - 1u) / ROWS;
    let part = group / row_groups % p.s;
    let first_row = group % row_groups * ROWS;
    let head_index = group / row_groups / p.s;
    let head = along_b(origin(), head_index);
    let team = thread / MEMBERS;
    let column = thread % MEMBERS * 4u;
{% if merges %}
    let stop = p.j;
{% else %}
    let stop = start_scoring(head, p.queries);
{% endif %}
    let place = {{ "u32(read_place(head))" if appends else "0u" }};
{% if result == "share" %}
    if (part != 0u) & (part * ROUND >= stop) {
        if (team < ROWS) & (first_row + team < p.i) { finish(along_s(along_i(head, first_row + team), part), column, empty()); }
        return;
    }
{% endif %}
    // Loads that a later round uses are the only ones that NVIDIA's compiler starts together.
    var ahead = fetch_round(head, part * ROUND + team, stop, place, column);
{% if not merges %}
    stage(head_index, first_row, thread);
{% for row in rows %}
    let query{{ row }} = staged_key({{ row * key_width }}u + column);
{% endfor %}
{% endif %}
{% for row in rows %}
    var running{{ row }} = empty();
{% endfor %}

    // The parts take turns, so they have equal work however many keys are valid.
    for (var first = part * ROUND; first < stop; first += p.s * ROUND) {
        let now = ahead;
        if first + p.s * ROUND < stop { ahead = fetch_round(head, first + p.s * ROUND + team, stop, place, column); }
{% for n in range(layout.keys) %}
        let index{{ n }} = first + {{ n }}u * TEAMS + team;
        let is_mine{{ n }} = (index{{ n }} < stop){{ " & (index%d != place)" % n if appends }};
        let key{{ n }} = {{ "select(vec4<f32>(), now.key%d[0], is_mine%d)" % (n, n) if merges else "widened_key(now.key%d, column, true)" % n }};
        let value{{ n }} = widened_value(now.value{{ n }}, column, is_mine{{ n }});
{% endfor %}
{{ absorb(layout.keys) }}
    }
{% if appends %}

    // No workgroup reads the new place in the cache, since one of them writes it.
    if part == 0u {
        let index0 = place;
        let is_mine0 = (team == 0u) & (place < stop);
        let key0 = staged_key(NEW_KEY + column);
        var value0 = staged_value(NEW_VALUE + column);
        if (first_row == 0u) & (team == 0u) & (place < p.j) { append(along_j(head, place), column, key0, value0); }
        if !is_mine0 { value0 = Value(); }
{{ absorb(1) }}
    }
{% endif %}
{% for left in (512, 64, 8, 1) if left < team_count %}
{% set before = [8 * left, team_count] | min %}

    if (team >= {{ left }}u) & (team < {{ before }}u) { {% for row in rows %}publish({{ row }}u, thread, running{{ row }}); {% endfor %}}
    workgroupBarrier();
    if team < {{ left }}u { {% for row in rows %}running{{ row }} = merged(running{{ row }}, {{ row }}u, thread, {{ left }}u, {{ before // left }}u); {% endfor %}}
{% endfor %}
    if team != 0u { return; }
{% for row in rows %}
    if first_row + {{ row }}u < p.i { finish(along_s(along_i(head, first_row + {{ row }}u), part), column, running{{ row }}); }
{% endfor %}
}

// ---- The running softmax. ----

fn empty() -> Running { return Running(lowest_float(), 0.0, Value()); }

fn raised(old: Running, score: f32) -> Running {
    let top = max(old.top, score);
    let kept = exp(old.top - top);
    return Running(top, old.total * kept, Value({% for quad in range(value_quads) %}old.sums[{{ quad }}] * kept, {% endfor %}));
}

// `old` has the greater top.
fn added(old: Running, other: Running) -> Running {
    let weight = exp(other.top - old.top);
    return Running(old.top, old.total + weight * other.total, Value({% for quad in range(value_quads) %}old.sums[{{ quad }}] + weight * other.sums[{{ quad }}], {% endfor %}));
}

var<workgroup> published_sums: array<vec4<f32>, {{ layout.rows * value_quads * threads }}>;
var<workgroup> published_weights: array<vec2<f32>, ROWS * TEAMS>;

fn publish(row: u32, thread: u32, running: Running) {
{% for quad in range(value_quads) %}
    published_sums[(row * {{ value_quads }}u + {{ quad }}u) * {{ threads }}u + thread] = running.sums[{{ quad }}];
{% endfor %}
    if thread % MEMBERS == 0u { published_weights[row * TEAMS + thread / MEMBERS] = vec2(running.top, running.total); }
}

// With the next `count - 1` teams that are `apart` from each other.
fn merged(own: Running, row: u32, thread: u32, apart: u32, count: u32) -> Running {
    var top = own.top;
    for (var n = 1u; n < count; n++) { top = max(top, published_weights[row * TEAMS + thread / MEMBERS + n * apart].x); }
    var running = raised(own, top);
    for (var n = 1u; n < count; n++) {
        let other = thread + n * apart * MEMBERS;
        let weights = published_weights[row * TEAMS + other / MEMBERS];
        let sums = Value({% for quad in range(value_quads) %}published_sums[(row * {{ value_quads }}u + {{ quad }}u) * {{ threads }}u + other], {% endfor %});
        running = added(running, Running(weights.x, weights.y, sums));
    }
    return running;
}

fn finish(row: Offsets, first_column: u32, running: Running) {
{% for quad in range(value_quads) %}
    let column{{ quad }} = first_column + {{ 4 * quad }}u * MEMBERS;
{% if result == "share" %}
    if column{{ quad }} < p.value_size_D { emit_out(along_e(row, column{{ quad }}), running.sums[{{ quad }}]); }
{% else %}
    if column{{ quad }} < p.e { emit_out(along_e(row, column{{ quad }}), normalised(running.sums[{{ quad }}], running.total)); }
{% endif %}
{% endfor %}
{% if result == "share" %}
    if first_column == 0u { emit_out(along_e(row, p.value_size_D), vec4(running.top, running.total, 0.0, 0.0)); }
{% endif %}
}

// ---- Reading and writing the cache. ----

// A team's keys and values for one round. They are widened only when used, since a conversion would wait for its load.
struct Round {
{% for n in range(layout.keys) %}
    key{{ n }}: array<vec4<{{ held }}>, {{ 1 if merges else key_quads }}>, value{{ n }}: array<vec4<{{ held }}>, {{ value_quads }}>,
{% endfor %}
}

// A branch around a load would wait for it too, so what is not wanted is read from a place that is safe to read.
fn fetch_round(head: Offsets, first: u32, stop: u32, place: u32, column: u32) -> Round {
{% for n in range(layout.keys) %}
    let index{{ n }} = min(first + {{ n }}u * TEAMS, max(stop, 1u) - 1u);
    let at{{ n }} = along_j(head, {{ "select(index%d, min(u32(place == 0u), p.j - 1u), index%d == place)" % (n, n) if appends else "index%d" % n }});
{% endfor %}
    return Round(
{% for n in range(layout.keys) %}
{% if merges %}
        // A share's top and total follow its sums.
        array(load_value(at{{ n }}.value + p.e)),
{% endif %}
{% for name, quads in fetched %}
        array({% for quad in range(quads) %}vec4<{{ held }}>(load_{{ name }}(at{{ n }}.{{ name }} + min(column + {{ 4 * quad }}u * MEMBERS, p.{{ name }}_size_D - 4u) * p.{{ name }}_D)), {% endfor %}),
{% endfor %}
{% endfor %}
    );
}

{% for name, quads in fetched %}
fn widened_{{ name }}(quads: array<vec4<{{ held }}>, {{ quads }}>, column: u32, is_wanted: bool) -> {{ name | title }} {
    // A plan knows this, and then drops the test.
    let is_full = p.{{ name }}_size_D >= {{ 4 * quads }}u * MEMBERS;
    return {{ name | title }}({% for quad in range(quads) %}select(vec4<f32>(), vec4<f32>(quads[{{ quad }}]), is_wanted & (is_full | (column + {{ 4 * quad }}u * MEMBERS < p.{{ name }}_size_D))), {% endfor %});
}

{% endfor %}
{% if not merges %}
{% if appends %}
fn append(at: Offsets, first_column: u32, key: Key, value: Value) {
{% for name, quads in [("key", key_quads), ("value", value_quads)] %}
{% for quad in range(quads) %}
    let {{ name }}_column{{ quad }} = first_column + {{ 4 * quad }}u * MEMBERS;
    if {{ name }}_column{{ quad }} < p.{{ name }}_size_D { store_{{ name }}(at.{{ name }} + {{ name }}_column{{ quad }} * p.{{ name }}_D, {{ name }}[{{ quad }}]); }
{% endfor %}
{% endfor %}
}

{% endif %}
// ---- Staging: the queries, and any new key and value, are computed once and padded with zeros. ----

const NEW_KEY = ROWS * {{ key_width }}u;
const NEW_VALUE = NEW_KEY + {{ key_width }}u;
var<workgroup> staged: array<f32, {{ "NEW_VALUE + %du" % value_width if appends else "NEW_KEY" }}>;

fn stage(head_index: u32, first_row: u32, thread: u32) {
    for (var at = thread; at < {{ "NEW_VALUE + %du" % value_width if appends else "NEW_KEY" }}; at += {{ threads }}u) {
        let column = at % {{ key_width }}u;
        var element = 0.0;
        if at < NEW_KEY {
            let row = head_index * p.i + min(first_row + at / {{ key_width }}u, p.i - 1u);
            if column < p.key_size_D { element = read_query(along_q(origin(), row * p.key_size_D + column)); }
{% if appends %}
        } else if at < NEW_VALUE {
            if column < p.key_size_D { element = read_new_key(along_k(origin(), head_index * p.key_size_D + column)); }
        } else if at - NEW_VALUE < p.value_size_D {
            element = read_new_value(along_v(origin(), head_index * p.value_size_D + at - NEW_VALUE));
{% endif %}
        }
        staged[at] = element;
    }
    workgroupBarrier();
}

fn staged_quad(at: u32) -> vec4<f32> { return vec4(staged[at], staged[at + 1u], staged[at + 2u], staged[at + 3u]); }

{% for name, quads in [("key", key_quads), ("value", value_quads)] %}
fn staged_{{ name }}(at: u32) -> {{ name | title }} { return {{ name | title }}({% for quad in range(quads) %}staged_quad(at + {{ 4 * quad }}u * MEMBERS), {% endfor %}); }

{% endfor %}
// ---- Scores: each member multiplies its own columns, and the team adds them up. ----

fn product(query: Key, key: Key) -> f32 { return {% for quad in range(key_quads) %}dot(query[{{ quad }}], key[{{ quad }}]){{ " + " if not loop.last }}{% endfor %}; }

fn plus(a: f32, b: f32) -> f32 { return a + b; }

{{ teams.exchange("f32", layout.keys * layout.rows) if not shuffles }}
{% for count in [1, layout.keys] | unique %}
{{ teams.across("team_sum%d" % count, "f32", count * layout.rows, "plus", within_subgroup=shuffles) }}
{% endfor %}
{% endif %}
{% include "attention/scoring.wgsl" %}
