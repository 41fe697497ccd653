{#
Variables: how ("sum" or "prod"), type, r_width and o_width (elements that move together along each label), items (moves for each thread in
one step), side_by_side (neighbouring lines are neighbours in memory, so a thread takes a run of its own line).
Labels: r, along a line; o, over the lines.
#}
{% import "core/teams.wgsl" as teams with context %}
{% set in_teams = true %}
{% set lanes = type | lanes(r_width * o_width) %}
{# What one move adds to its line, or to each of its four lines. #}
{% set sum = lanes if o_width == 4 else type %}
{% set sign, long, neutral = {"sum": ("+", "long_add", 0), "prod": ("*", "long_multiply", 1)}[how] %}
{% set identity = "vec2(%du, 0u)" % neutral if type == "vec2<u32>" else "%s(%d)" % (sum, neutral) %}
fn combine(a: {{ sum }}, b: {{ sum }}) -> {{ sum }} { return {{ long ~ "(a, b)" if type == "vec2<u32>" else "a %s b" % sign }}; }

// A team of threads walks each line once, carrying the sum so far.
fn run(group: u32, thread: u32, subgroup_size: u32) {
    let line = team_of(group, thread) * {{ o_width }}u;
    let start = along_o(origin(), min(line, p.o - {{ o_width }}u));
    var carry = {{ identity }};
    for (var first = 0u; first < p.r; first += p.team * {{ items * r_width }}u) {
{% for item in range(items) %}
{% if side_by_side %}
        let index{{ item }} = first + member_of(thread) * {{ items }}u + {{ item }}u;
{% else %}
        let index{{ item }} = first + (member_of(thread) + {{ item }}u * p.team) * {{ r_width }}u;
{% endif %}
        var x{{ item }} = {{ lanes }}();
        if index{{ item }} < p.r { x{{ item }} = read_source(along_r(start, index{{ item }})); }
{% endfor %}
{% for run in range(items) | batch(items if side_by_side else 1) %}
{% for item in run[1:] %}
        x{{ item }} = combine(x{{ item }}, x{{ item - 1 }});
{% endfor %}
{% set last = run[-1] %}
{% if r_width == 4 %}
        x{{ last }}.y {{ sign }}= x{{ last }}.x;
        x{{ last }}.z {{ sign }}= x{{ last }}.y;
        x{{ last }}.w {{ sign }}= x{{ last }}.z;
{% endif %}
        let sums{{ last }} = across_team(thread, subgroup_size, array<{{ sum }}, 1>(x{{ last }}{{ ".w" if r_width == 4 }}));
        let before{{ last }} = sums{{ last }}[1];
{% for item in run %}
        if line < p.o && index{{ item }} < p.r {
{% if r_width == 4 %}
            emit_out(along_r(start, index{{ item }}), carry {{ sign }} (before{{ last }} {{ sign }} x{{ item }}));
{% else %}
            emit_out(along_r(start, index{{ item }}), combine(carry, combine(before{{ last }}, x{{ item }})));
{% endif %}
        }
{% endfor %}
        carry = combine(carry, sums{{ last }}[0]);
{% endfor %}
    }
}

{{ teams.places() }}
{{ teams.exchange(sum, 1) }}
{{ teams.across("across_team", sum, 1, "combine", running=true, identity=identity) }}
