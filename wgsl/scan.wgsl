{#
Variables: type, r_width and o_width (elements that move together along each label), items (moves for each thread in
one step), side_by_side (neighbouring lines are neighbours in memory, so a thread takes a run of its own line).
Labels: r, along a line; o, over the lines.
#}
{% import "core/teams.wgsl" as teams with context %}
{% set lanes = "vec4<%s>" % type if r_width * o_width == 4 else type %}
{# What one move adds to its line, or to each of its four lines. #}
{% set sum = lanes if o_width == 4 else type %}
fn add(a: {{ sum }}, b: {{ sum }}) -> {{ sum }} { return {{ "long_add(a, b)" if type == "vec2<u32>" else "a + b" }}; }

// A team of threads walks each line once, carrying the sum so far.
fn run(group: u32, thread: u32) {
    let line = team_of(group, thread) * {{ o_width }}u;
    let start = along_o(origin(), min(line, p.o - {{ o_width }}u));
    var carry = {{ sum }}();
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
        x{{ item }} = add(x{{ item }}, x{{ item - 1 }});
{% endfor %}
{% set last = run[-1] %}
{% if r_width == 4 %}
        x{{ last }}.y += x{{ last }}.x;
        x{{ last }}.z += x{{ last }}.y;
        x{{ last }}.w += x{{ last }}.z;
{% endif %}
        let sums{{ last }} = across_team(thread, x{{ last }}{{ ".w" if r_width == 4 }});
{% for item in run %}
        if line < p.o && index{{ item }} < p.r {
{% if r_width == 4 %}
            emit_out(along_r(start, index{{ item }}), carry + (sums{{ last }}.before + x{{ item }}));
{% else %}
            emit_out(along_r(start, index{{ item }}), add(carry, add(sums{{ last }}.before, x{{ item }})));
{% endif %}
        }
{% endfor %}
        carry = add(carry, sums{{ last }}.total);
{% endfor %}
    }
}

struct Sums { before: {{ sum }}, total: {{ sum }} }

// The sum over the members before this one, and over all of them. Groups of members double in size at each step.
fn across_team(thread: u32, value: {{ sum }}) -> Sums {
    var sums = Sums({{ sum }}(), value);
    var distance = p.team_stride;
    let end = p.team_stride * p.team;
{% for bit in range(subgroup_size.bit_length() - 1) %}
    if distance == {{ 2 ** bit }}u && distance < end {
        let other = subgroupShuffleXor(sums.total, {{ 2 ** bit }}u);
        sums = Sums(add(sums.before, select({{ sum }}(), other, (thread & {{ 2 ** bit }}u) != 0u)), add(sums.total, other));
        distance *= 2u;
    }
{% endfor %}
    while distance < end {
        let reach = min(distance * 16u, end);
        let first = thread & ~(reach - distance);
        workgroupBarrier();
        exchanged[thread] = sums.total;
        workgroupBarrier();
        sums.total = {{ sum }}();
        for (var other = first; other < first + reach; other += distance) {
            if other == thread { sums.before = add(sums.before, sums.total); }
            sums.total = add(sums.total, exchanged[other]);
        }
        distance = reach;
    }
    return sums;
}

{{ teams.places() }}
{{ teams.exchange(sum, 1) }}
