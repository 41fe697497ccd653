struct Offsets {
{% for array in accesses %}
    {{ array.name }}: u32,
{% endfor %}
}

fn origin() -> Offsets { return Offsets({% for array in accesses %}p.{{ array.name }}_offset{{ ", " if not loop.last }}{% endfor %}); }
{% for axis in axes %}

fn along_{{ axis.label }}(start: Offsets, index: u32) -> Offsets {
    var at = start;
    let rest{{ axis.rank - 1 }} = index;
{% for position in range(axis.rank) | reverse %}
{% set size = "p.%s_size%d" % (axis.label, position) %}
{% if position %}
    let rest{{ position - 1 }} = rest{{ position }} / {{ size }};
    let step{{ position }} = rest{{ position }} - rest{{ position - 1 }} * {{ size }};
{% endif %}
{% for name in axis.arrays %}
    at.{{ name }} += {{ "step" if position else "rest" }}{{ position }} * p.{{ name }}_{{ axis.label }}{{ position }};
{% endfor %}
{% endfor %}
    return at;
}
{% endfor %}
