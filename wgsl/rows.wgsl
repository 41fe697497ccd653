{#
Variables: how (softmax, masked_softmax, log_softmax, layer_norm, rms_norm or unit_length), width (elements that move
together), items (moves for each thread). Labels: r, along a row; o, over the rows.
#}
{% import "core/teams.wgsl" as teams with context %}
{% set in_teams = true %}
{% set softmax = how.endswith("softmax") %}
// A team of threads holds one row in registers, so memory is read once and written once.
alias Lanes = {{ "f32" | lanes(width) }};

{% macro total(name, term) %}
    var {{ name }}_lanes = Lanes();
{% for item in range(items) %}
    {{ name }}_lanes += {{ term.replace("#", item | string) }};
{% endfor %}
    let {{ name }} = team_sum(thread, subgroup_size, array<f32, 1>({{ "dot(%s_lanes, Lanes(1.0))" % name if width == 4 else name ~ "_lanes" }}))[0];
{% endmacro %}
fn run(group: u32, thread: u32, subgroup_size: u32) {
    let row = team_of(group, thread);
    let start = along_o(origin(), min(row, p.o - 1u));
{% if how == "layer_norm" %}
    // Measuring from the first element removes a large mean before anything is rounded.
    let pivot = read_source(start){{ ".x" if width == 4 }};
{% endif %}
{% for item in range(items) %}
    let index{{ item }} = (member_of(thread) + {{ item }}u * p.team) * {{ width }}u;
    var x{{ item }} = Lanes({{ "minus_infinity()" if softmax else "pivot" if how == "layer_norm" else "0.0" }});
    if index{{ item }} < p.r { x{{ item }} = read_source(along_r(start, index{{ item }})); }
{% endfor %}

{% if softmax %}
    var highest = Lanes(lowest_float());
{% for item in range(items) %}
    highest = max(highest, x{{ item }});
{% endfor %}
    let top = team_max(thread, subgroup_size, array<f32, 1>({{ "max(max(highest.x, highest.y), max(highest.z, highest.w))" if width == 4 else "highest" }}))[0];
{% for item in range(items) %}
    x{{ item }} = {{ "exp" if how != "log_softmax" }}(x{{ item }} - top);
{% endfor %}
{% if how == "log_softmax" %}
    // The largest element's term is 1. Keeping it out of the sum preserves a log-probability close to zero.
{{ total("ties", "step(Lanes(), x#)") }}
{{ total("rest", "exp(x#) * (1.0 - step(Lanes(), x#))") }}
    let shift = nan_unless_softmax_exists(logarithm_of_one_plus(rest + max(ties - 1.0, 0.0)), rest + ties);
{% else %}
{{ total("sum", "x#") }}
    let inverse = nan_unless_softmax_exists(1.0 / sum, sum);
    let scale = {{ "select(0.0, inverse, is_nonzero(sum))" if how == "masked_softmax" else "inverse" }};
{% endif %}
{% else %}
{% if how == "layer_norm" %}
{% for item in range(items) %}
    x{{ item }} -= pivot;
{% endfor %}
{{ total("sum", "x#") }}
    let mean = sum / f32(p.r);
{% for item in range(items) %}
    x{{ item }} = select(Lanes(), x{{ item }} - mean, index{{ item }} < p.r);
{% endfor %}
{% endif %}
{{ total("squares", "x# * x#") }}
{% if how == "unit_length" %}
    let scale = 1.0 / max_or_nan(square_root(squares), from_bits(p.eps));
{% else %}
    let scale = inverseSqrt(squares / f32(p.r) + from_bits(p.eps));
{% endif %}
{% endif %}

    if row < p.o {
{% for item in range(items) %}
        if index{{ item }} < p.r { emit_out(along_r(start, index{{ item }}), x{{ item }} {{ "- shift" if how == "log_softmax" else "* scale" }}); }
{% endfor %}
    }
}

fn plus(a: f32, b: f32) -> f32 { return a + b; }

{{ teams.places() }}
{{ teams.exchange("f32", 1) }}
{{ teams.across("team_sum", "f32", 1, "plus") }}
{{ teams.across("team_max", "f32", 1, "max") }}
