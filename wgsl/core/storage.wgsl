{#
Bindings, loads and stores for each array. WGSL has no 8- or 16-bit integers, and f16 only as a feature,
so those elements are packed in u32 words. A 64-bit integer is a pair of words.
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
{% macro store_vector(array, native, element) %}
fn store_{{ array.name }}(offset: u32, value: {{ array.type | lanes }}) {
{% if array.bits == 64 %}
    {{ array.name }}_data[offset >> 1u] = vec4(value[0], value[1]);
    {{ array.name }}_data[(offset >> 1u) + 1u] = vec4(value[2], value[3]);
{% elif native %}
    {{ array.name }}_data[offset >> 2u] = {{ element }}(value);
{% else %}
    {{ array.name }}_data[offset >> 2u] = {{ element }}(
{% for word in range(4) | batch(32 // array.bits) %}
        {%+ for lane in word %}({{ narrow(array, "value[%d]" % lane) }} << {{ loop.index0 * array.bits }}u){{ " | " if not loop.last }}{% endfor %},
{% endfor %}
    );
{% endif %}
}
{% endmacro %}
{% macro load_vector(array, native) %}
fn load_{{ array.name }}(offset: u32) -> {{ array.type | lanes }} {
{% if array.bits == 64 %}
    let first = {{ array.buffer }}_data[offset >> 1u];
    let second = {{ array.buffer }}_data[(offset >> 1u) + 1u];
    return {{ array.type | lanes }}(first.xy, first.zw, second.xy, second.zw);
{% else %}
    let stored = {{ array.buffer }}_data[offset >> 2u];
{% if native %}
    return vec4<{{ array.type }}>(stored);
{% elif array.dtype == "float16" %}
    return vec4(unpack2x16float(stored.x), unpack2x16float(stored.y));
{% else %}
    return vec4<{{ array.type }}>(
{% for lane in range(4) %}
        ({{ widen(array, "stored" if array.bits == 8 else "stored[%d]" % (lane // 2), "%du" % (lane % (32 // array.bits))) }}),
{% endfor %}
    );
{% endif %}
{% endif %}
}
{% endmacro %}
{% macro store_element(array, native, function) %}
fn {{ function }}(offset: u32, value: {{ array.type }}) {
{% if native %}
    {{ array.name }}_data[offset] = {{ native }}(value);
{% else %}
    // Other threads write the rest of this word, so flip only this element's bits.
    let word = offset / {{ 32 // array.bits }}u;
    let shift = offset % {{ 32 // array.bits }}u * {{ array.bits }}u;
    let old = (atomicLoad(&{{ array.name }}_data[word]) >> shift) & {{ 2 ** array.bits - 1 }}u;
    atomicXor(&{{ array.name }}_data[word], (old ^ {{ narrow(array, "value") }}) << shift);
{% endif %}
}
{% endmacro %}
{% macro load_element(array, native, function) %}
{% if native %}
fn {{ function }}(offset: u32) -> {{ array.type }} { return {{ array.type }}({{ array.buffer }}_data[offset]); }
{% else %}
{% set word = "%s_data[offset / %du]" % (array.buffer, 32 // array.bits) %}
fn {{ function }}(offset: u32) -> {{ array.type }} {
    let word = {{ "atomicLoad(&%s)" % word if array.writable else word }};
    return {{ widen(array, "word", "offset %% %du" % (32 // array.bits)) }};
}
{% endif %}
{% endmacro %}
{% for array in accesses %}
{% set name, four = array.name, array.type | lanes %}
{% set native = array.type if array.bits >= 32 else "f16" if array.dtype == "float16" and native_half else none %}
{% if name == atomic %}
{% set element = "atomic<%s>" % native %}
{% elif array.mode == "vector" %}
{% set element = "vec4<u32>" if array.bits == 64 else "vec4<%s>" % native if native else "u32" if array.bits == 8 else "vec2<u32>" %}
{% else %}
{% set element = native or ("atomic<u32>" if array.writable else "u32") %}
{% endif %}
{% if array.buffer == name %}
@group(0) @binding({{ array.binding }}) var<storage, {{ "read_write" if array.writable else "read" }}> {{ name }}_data: array<{{ element }}>;
{% endif %}
{% set one = name if array.mode == "scalar" else name ~ "_element" %}
{% if array.writable %}
{{ store_vector(array, native, element) if array.mode == "vector" else store_element(array, native, "store_" ~ one) -}}
{% if array.mode in ("splat", "strided") %}
fn store_{{ name }}(offset: u32, value: {{ four }}) {
{% for lane in range(4) %}
    store_{{ one }}(offset + {{ lane }}u * p.{{ name }}_lane, value[{{ lane }}]);
{% endfor %}
}
{% endif %}
{% endif %}
{% if array.readable %}
{{ load_vector(array, native) if array.mode == "vector" else load_element(array, native, "load_" ~ one) -}}
{% if array.mode == "splat" %}
fn load_{{ name }}(offset: u32) -> {{ four }} {
    let value = load_{{ one }}(offset);
    return {{ four }}(value, value, value, value);
}
{% elif array.mode == "strided" %}
fn load_{{ name }}(offset: u32) -> {{ four }} {
    return {{ four }}({% for lane in range(4) %}load_{{ one }}(offset + {{ lane }}u * p.{{ name }}_lane){{ ", " if not loop.last }}{% endfor %});
}
{% endif %}
{% endif %}

{% endfor %}
