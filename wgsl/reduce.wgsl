{#
Variables: how and type (the reduction and what it works on), r_width and o_width (elements that move together along
each label), items (loads in flight), fields (of the state: each is an operand, "position" or a number), sinks.
Labels: r, the reduced axes; o, the kept ones; s, the parts that r is split into, each p.depth long.
#}
{% import "core/teams.wgsl" as teams with context %}
{% set in_teams = true %}
{% set width = r_width * o_width %}
{# Arrays spell the type out: naga takes an array of an alias for another type. #}
{% set state = "vec%d<%s>" % (fields | length, type) if fields | length > 1 else type %}
{% set in_order = "_in_order" if "position" in fields else "" %}
// A team of threads reduces each output. Loads are combined in pairs, which keeps long sums accurate.
alias State = {{ state }};

{% if type == "vec2<u32>" %}
{% set identity, function = {
    "sum": ("0u, 0u", "add"), "prod": ("1u, 0u", "multiply"),
    "max": ("0u, 0x80000000u", "max"), "min": ("0xffffffffu, 0x7fffffffu", "min"),
}[how] %}
fn identity() -> State { return State({{ identity }}); }
fn combine(a: State, b: State) -> State { return long_{{ function }}(a, b); }
{% elif how == "sum" %}
fn identity() -> State { return State(0); }
fn combine(a: State, b: State) -> State { return a + b; }
{% elif how == "prod" %}
fn identity() -> State { return State(1); }
fn combine(a: State, b: State) -> State { return a * b; }
{% elif how == "max" %}
fn identity() -> State { return -2147483647 - 1; }
fn combine(a: State, b: State) -> State { return max(a, b); }
{% elif how == "min" %}
fn identity() -> State { return 2147483647; }
fn combine(a: State, b: State) -> State { return min(a, b); }
{% elif how == "argmax" %}
// The state is a key and its position. Of equal keys the first wins.
fn identity() -> State { return State(-2147483647 - 1, 2147483647); }
fn combine(a: State, b: State) -> State { return select(b, a, a.x > b.x || (a.x == b.x && a.y < b.y)); }
{% elif how == "softmax" %}
// The state is the largest value, and the sum of exp(value - largest).
fn identity() -> State { return State(lowest_float(), 0.0); }
fn combine(a: State, b: State) -> State {
    let ratio = exp(-abs(a.x - b.x));
    return select(State(b.x, b.y + a.y * ratio), State(a.x, a.y + b.y * ratio), a.x > b.x);
}
{% elif how == "moments" %}
// The state is the mean, the sum of squared distances from it, and the count (Chan, Golub and LeVeque).
fn identity() -> State { return State(); }
fn combine(a: State, b: State) -> State {
    let gap = b.x - a.x;
    let shift = gap * (b.z / max(a.z + b.z, 1.0));
    return State(a.x + shift, a.y + b.y + shift * (gap * a.z), a.z + b.z);
}
{% endif %}

{% if in_order %}
// Quicker, for two states of which `a` is known to come first.
fn combine_in_order(a: State, b: State) -> State { return select(b, a, a.x >= b.x); }
{% endif %}

{% macro paired(values) %}
{% if values | length == 1 %}{{ values[0] }}{% else %}combine{{ in_order }}({{ paired(values[: values | length // 2]) }}, {{ paired(values[values | length // 2 :]) }}){% endif %}
{% endmacro %}
fn fetch(output: Offsets, index: u32, stop: u32) -> array<{{ state }}, {{ o_width }}> {
    let within = min(index, stop - {{ r_width }}u);
    let at = along_r(output, within);
{% set operands = fields | select("in", ["source", "second", "third"]) | list %}
{% for operand in operands %}
    let {{ operand }} = read_{{ operand }}(at);
{% endfor %}
{% set names = [] %}
{% for lane in range(width) %}
{% set pick = "[%d]" % lane if width > 1 else "" %}
{% set position = "i32(p.first_position + within + %du)" % (lane % r_width) %}
{% set element %}
State({% for field in fields %}{{ field ~ pick if field in operands else position if field == "position" else field }}{{ ", " if not loop.last }}{% endfor %})
{%- endset %}
{# Past the end the last elements come again, which changes no extreme. #}
    let state{{ lane }} = {{ element if how in ("max", "min", "argmax") else "select(identity(), %s, index < stop)" % element }};
{% set _ = names.append("state%d" % lane) %}
{% endfor %}
    return array<{{ state }}, {{ o_width }}>({{ paired(names) if o_width == 1 else names | join(", ") }});
}

fn run(group: u32, thread: u32, subgroup_size: u32) {
    let blocks = p.groups / p.s;
    let part = group / blocks;
    let output = team_of(group - part * blocks, thread) * {{ o_width }}u;
    let at = along_s(along_o(origin(), min(output, p.o - {{ o_width }}u)), part);
    let stop = min(p.r, (part + 1u) * p.depth);
    let step = p.team * {{ r_width }}u;
    let first = part * p.depth + member_of(thread) * {{ r_width }}u;
    var start = identity();
{% if in_order %}
    // If no key is greater than the least, the first stands.
    if first < stop { start.y = i32(p.first_position + first); }
{% endif %}
    var total = array<{{ state }}, {{ o_width }}>({{ (["start"] * o_width) | join(", ") }});
    for (var index = first; index < stop; index += {{ items }}u * step) {
{% for item in range(items) %}
        let item{{ item }} = fetch(at, index + {{ item }}u * step, stop);
{% endfor %}
{% for lane in range(o_width) %}
{% set names = [] %}
{% for item in range(items) %}{% set _ = names.append("item%d[%d]" % (item, lane)) %}{% endfor %}
        total[{{ lane }}] = combine{{ in_order }}(total[{{ lane }}], {{ paired(names) }});
{% endfor %}
    }
    total = across_team(thread, subgroup_size, total);
    if member_of(thread) == 0u && output < p.o {
{% for lane in range(o_width) if how == "moments" %}
        if !is_finite(total[{{ lane }}].x) { total[{{ lane }}].y = not_a_number(); }
{% endfor %}
{% for sink in sinks %}
{% set field = {"out": ".x", "second_out": ".y", "third_out": ".z"}[sink] if fields | length > 1 else "" %}
        emit_{{ sink }}(at, {{ type | lanes if o_width > 1 }}({% for lane in range(o_width) %}total[{{ lane }}]{{ field }}{{ ", " if not loop.last }}{% endfor %}));
{% endfor %}
    }
}

{{ teams.places() }}
{{ teams.exchange(state, o_width) }}
{{ teams.across("across_team", state, o_width, "combine") }}
