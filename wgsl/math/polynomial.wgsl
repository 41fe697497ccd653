{# Horner's rule. The coefficients start with the constant term. #}
{% macro polynomial(x, coefficients) -%}
{% for coefficient in coefficients %}{{ "%.8e" % coefficient }}{{ " + %s * (" % x if not loop.last }}{% endfor %}{{ ")" * (coefficients | length - 1) }}
{%- endmacro %}
