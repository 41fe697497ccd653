{#
Bindings, loads and stores for each array. WGSL has no 8- or 16-bit integers, and f16 only as a feature,
so those elements are packed in u32 words.
#}
{% macro widen(array, word, position) %}
{% set shift = "%s * %du" % (position, array.bits) %}
{% if array.dtype == "bool" %}
(({{ word }} >> ({{ shift }})) & 255u) != 0u
{%- elif array.dtype == "float16" %}
unpack2x16float({{ word }} >> ({{ shift }})).x
{%- elif array.dtype.startswith("u") %}
i32(({{ word }} >> ({{ shift }})) & {{ 2 ** array.bits - 1 }}u)
{%- else %}
i32({{ word }} << ({{ 32 - array.bits }}u - {{ shift }})) >> {{ 32 - array.bits }}u
{%- endif %}
{% endmacro %}
{% macro narrow(array, value) %}
{% if array.dtype == "float16" %}
half_bits({{ value }})
{%- else %}
(u32({{ value }}) & {{ 2 ** array.bits - 1 }}u)
{%- endif %}
{% endmacro %}
{% for array in accesses %}
{% set name, type = array.name, array.type %}
{% set native = type if array.bits == 32 else "f16" if array.dtype == "float16" and native_half else none %}
{% set per_word = 32 // array.bits %}
{% if array.mode == "vector" %}
{% set element = "vec4<%s>" % native if native else "u32" if array.bits == 8 else "vec2<u32>" %}
{% else %}
{% set element = native or ("atomic<u32>" if array.writable else "u32") %}
{% endif %}
@group(0) @binding({{ loop.index0 }}) var<storage, {{ "read_write" if array.writable else "read" }}> {{ name }}_data: array<{{ element }}>;
{% set one = name if array.mode == "scalar" else name ~ "_element" %}
{% if array.mode == "vector" and array.writable %}
fn store_{{ name }}(offset: u32, value: vec4<{{ type }}>) {
{% if native %}
    {{ name }}_data[offset >> 2u] = {{ element }}(value);
{% else %}
    {{ name }}_data[offset >> 2u] = {{ element }}(
{% for word in range(4) | batch(per_word) %}
        {%+ for lane in word %}({{ narrow(array, "value[%d]" % lane) }} << {{ loop.index0 * array.bits }}u){{ " | " if not loop.last }}{% endfor %},
{% endfor %}
    );
{% endif %}
}
{% elif array.mode == "vector" %}
fn load_{{ name }}(offset: u32) -> vec4<{{ type }}> {
    let stored = {{ name }}_data[offset >> 2u];
{% if native %}
    return vec4<{{ type }}>(stored);
{% elif array.dtype == "float16" %}
    return vec4(unpack2x16float(stored.x), unpack2x16float(stored.y));
{% else %}
    return vec4<{{ type }}>(
{% for lane in range(4) %}
        ({{ widen(array, "stored" if array.bits == 8 else "stored[%d]" % (lane // 2), "%du" % (lane % per_word)) }}),
{% endfor %}
    );
{% endif %}
}
{% elif array.writable %}
fn store_{{ one }}(offset: u32, value: {{ type }}) {
{% if native %}
    {{ name }}_data[offset] = {{ native }}(value);
{% else %}
    // Other threads write the rest of this word, so flip only this element's bits.
    let word = offset / {{ per_word }}u;
    let shift = offset % {{ per_word }}u * {{ array.bits }}u;
    let old = (atomicLoad(&{{ name }}_data[word]) >> shift) & {{ 2 ** array.bits - 1 }}u;
    atomicXor(&{{ name }}_data[word], (old ^ {{ narrow(array, "value") }}) << shift);
{% endif %}
}
{% if array.mode != "scalar" %}
fn store_{{ name }}(offset: u32, value: vec4<{{ type }}>) {
{% for lane in range(4) %}
    store_{{ one }}(offset + {{ lane }}u * p.{{ name }}_lane, value[{{ lane }}]);
{% endfor %}
}
{% endif %}
{% else %}
{% if native %}
fn load_{{ one }}(offset: u32) -> {{ type }} { return {{ type }}({{ name }}_data[offset]); }
{% else %}
fn load_{{ one }}(offset: u32) -> {{ type }} {
    let word = {{ name }}_data[offset / {{ per_word }}u];
    return {{ widen(array, "word", "offset %% %du" % per_word) }};
}
{% endif %}
{% if array.mode == "splat" %}
fn load_{{ name }}(offset: u32) -> vec4<{{ type }}> { return vec4(load_{{ one }}(offset)); }
{% elif array.mode == "strided" %}
fn load_{{ name }}(offset: u32) -> vec4<{{ type }}> {
    return vec4({% for lane in range(4) %}load_{{ one }}(offset + {{ lane }}u * p.{{ name }}_lane){{ ", " if not loop.last }}{% endfor %});
}
{% endif %}
{% endif %}

{% endfor %}
