{#
A workgroup divided into teams of p.team threads, each p.team_stride from the next; both are powers of two.
The stride is 1 when a team reads neighbouring elements, and the number of teams when neighbouring teams do.
These macros are imported with context. A kernel that uses them sets `in_teams`, and passes on the subgroup size that
`run` is then given: a driver may pick another for each shader, so the device's own figure is only the most to expect.
#}
{% macro places() %}
fn member_of(thread: u32) -> u32 { return (thread >> firstTrailingBit(p.team_stride)) & (p.team - 1u); }

// Which team of the whole dispatch this thread is in.
fn team_of(group: u32, thread: u32) -> u32 {
    let within = select(thread & (p.team_stride - 1u), thread >> firstTrailingBit(p.team), p.team_stride == 1u);
    return group * ({{ threads }}u >> firstTrailingBit(p.team)) + within;
}
{% endmacro %}

{% macro exchange(type, count) %}
var<workgroup> exchanged: array<{{ type }}, {{ threads * count }}>;
{% endmacro %}

{#
Defines `name(thread, subgroup_size, values)`, which combines each of `count` values over the team and gives all members
the results. With `running`, it gives one more value: that of the first, combined over only the members before this one,
starting from `identity`. A team that is sure to lie `within_subgroup` needs no `exchange`.
#}
{% macro across(name, type, count, combine, running=false, identity=none, within_subgroup=false) %}
{% set results = "array<%s, %d>" % (type, count + running) %}
fn {{ name }}(thread: u32, subgroup_size: u32, values: array<{{ type }}, {{ count }}>) -> {{ results }} {
    var total = values;
{% if running %}
    var before = {{ identity }};
{% endif %}
    var distance = p.team_stride;
    let end = p.team_stride * p.team;
    // Groups of members double in size at each step.
{% for bit in range(subgroup_size.bit_length() - 1) %}
    if distance == {{ 2 ** bit }}u && distance < min(end, subgroup_size) {
{% for index in range(count) %}
        let other{{ index }} = subgroupShuffleXor(total[{{ index }}], {{ 2 ** bit }}u);
        total[{{ index }}] = {{ combine }}(total[{{ index }}], other{{ index }});
{% endfor %}
{% if running %}
        before = {{ combine }}(before, select({{ identity }}, other0, (thread & {{ 2 ** bit }}u) != 0u));
{% endif %}
        distance *= 2u;
    }
{% endfor %}
{% if not within_subgroup %}
    // What lies beyond a subgroup meets in workgroup memory, up to sixteen at a time.
    while distance < end {
        let reach = min(distance * 16u, end);
        let first = thread & ~(reach - distance);
        workgroupBarrier();
{% for index in range(count) %}
        exchanged[{{ index * threads }}u + thread] = total[{{ index }}];
{% endfor %}
        workgroupBarrier();
{% for index in range(count) %}
        total[{{ index }}] = exchanged[{{ index * threads }}u + first];
{% endfor %}
        for (var other = distance; other < reach; other += distance) {
{% if running %}
            if first + other == thread { before = {{ combine }}(before, total[0]); }
{% endif %}
{% for index in range(count) %}
            total[{{ index }}] = {{ combine }}(total[{{ index }}], exchanged[{{ index * threads }}u + first + other]);
{% endfor %}
        }
        distance = reach;
    }
{% endif %}
    return {{ results }}({% for index in range(count) %}total[{{ index }}], {% endfor %}{{ "before" if running }});
}
{% endmacro %}
