{# For each operand: its arithmetic on one element, and the functions that apply it to one or four. #}
{% for function in functions %}
{% set name = function.name %}
{% set wide = function.type | lanes(function.lanes) %}
{% set result = ["result"] if function.result_type else [] %}
{% set typed_result = ", result: " ~ function.result_type | lanes(function.lanes) if function.result_type else "" %}
fn compute_{{ name }}({% for _, type in function.arrays %}x{{ loop.index0 }}: {{ type }}, {% endfor %}{{ "result: " ~ function.result_type if result }}) -> {{ function.type }} {
{% for step in function.steps %}
    {{ step }}
{% endfor %}
    return {{ function.value }};
}

fn read_{{ name }}(at: Offsets{{ typed_result }}) -> {{ wide }} {
{% for array, _ in function.arrays %}
    let x{{ loop.index0 }} = load_{{ array }}(at.{{ array }});
{% endfor %}
{% if not function.steps %}
    return {{ function.value }};
{% else %}
    return {{ wide }}(
{% for lane in (["[0]", "[1]", "[2]", "[3]"] if function.lanes == 4 else [""]) %}
        compute_{{ name }}({% for _ in function.arrays %}x{{ loop.index0 }}{{ lane }}, {% endfor %}{{ "result" ~ lane if result }}),
{% endfor %}
    );
{% endif %}
}

{% if function.target %}
fn emit_{{ name }}(at: Offsets{{ typed_result }}) { store_{{ name }}(at.{{ name }}, read_{{ name }}(at{{ ", result" if result }})); }

{% endif %}
{% endfor %}
