{# What the stencil and roi_pool share. These macros are imported. #}
{# Defines `name(x)`, which applies a scalar function to every lane. #}
{% macro each(name, function, given, result, width) %}
{% if width == 4 %}
fn {{ name }}(x: vec4<{{ given }}>) -> vec4<{{ result }}> { return vec4({{ function }}(x.x), {{ function }}(x.y), {{ function }}(x.z), {{ function }}(x.w)); }
{% else %}
fn {{ name }}(x: {{ given }}) -> {{ result }} { return {{ function }}(x); }
{% endif %}
{% endmacro %}

{# Floats as integers whose maximum keeps NaN, and back; see math/bits.wgsl. #}
{% macro keys(width) %}
{{ each("keys_of", "rising_key", "f32", "i32", width) }}
{{ each("values_of", "from_rising_key", "i32", "f32", width) }}
{%- endmacro %}

{# Takes `rest` apart into these (name, size) digits, fastest first, and leaves it what is above them. #}
{% macro digits(names_and_sizes) %}
{% for name, size in names_and_sizes %}
    let {{ name }} = rest % {{ size }};
    rest /= {{ size }};
{% endfor %}
{% endmacro %}
