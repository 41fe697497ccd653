{#
A workgroup divided into teams of p.team threads, each p.team_stride from the next; both are powers of two.
The stride is 1 when a team reads neighbouring elements, and the number of teams when neighbouring teams do.
These macros are imported with context.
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

{# Defines `name(thread, values)`, which combines each of `count` values over the team and gives all members the results. #}
{% macro across(name, type, count, combine) %}
fn {{ name }}(thread: u32, values: array<{{ type }}, {{ count }}>) -> array<{{ type }}, {{ count }}> {
    var total = values;
    var distance = p.team_stride;
    let end = p.team_stride * p.team;
{% for bit in range(subgroup_size.bit_length() - 1) %}
    if distance == {{ 2 ** bit }}u && distance < end {
{% for index in range(count) %}
        total[{{ index }}] = {{ combine }}(total[{{ index }}], subgroupShuffleXor(total[{{ index }}], {{ 2 ** bit }}u));
{% endfor %}
        distance *= 2u;
    }
{% endfor %}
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
{% for index in range(count) %}
            total[{{ index }}] = {{ combine }}(total[{{ index }}], exchanged[{{ index * threads }}u + first + other]);
{% endfor %}
        }
        distance = reach;
    }
    return total;
}
{% endmacro %}
