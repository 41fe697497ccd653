{# GEMM arithmetic: a word is two steps of k in float16. The operands' hooks know nothing of this. #}
// Even steps add up in one half of a word, and odd steps in the other.
fn multiply_add(a: vec2<f16>, b: vec2<f16>, partial: vec2<f16>) -> vec2<f16> { return fma(a, b, partial); }

fn carry(batch: Offsets, place: vec2<u32>, step: u32) {
{% for row, first in geometry.quads %}
   {%+ for column in range(first, first + 4) %} sums.s{{ row }}_{{ column }} += whole(partials.s{{ row }}_{{ column }});{% endfor +%}
{% endfor %}
    partials = Partials();
}

fn whole(partial: vec2<f16>) -> f32 { return f32(partial.x + partial.y); }

// Four words take two loads. The hooks widen what they load, and compilers drop the round trip.
struct Eight { first: vec4<f16>, second: vec4<f16> }

{% for side in geometry.sides %}
{% set x = side.name %}
fn next_twice_{{ x }}(cursors: Cursors_{{ x }}, word: u32) -> Eight {
    return Eight(vec4<f16>(next_{{ x }}(cursors, 2u * word)), vec4<f16>(next_{{ x }}(cursors, 2u * word + {{ 4 if side.loader.along_k else 1 }}u)));
}

fn decode_{{ x }}(eight: Eight, step: u32) -> array<vec2<f16>, 4> {
{% if side.loader.along_k %}
    return array(eight.first.xy, eight.first.zw, eight.second.xy, eight.second.zw);
{% else %}
    return array({% for lane in "xyzw" %}vec2(eight.first.{{ lane }}, eight.second.{{ lane }}){{ ", " if not loop.last }}{% endfor %});
{% endif %}
}

{% endfor %}
