{#
Reads a quantised weight, laid out as ops/quantized.py says. `quantization` has bits, and panel (outputs side by side).
Labels of b (the codes), scales and offsets: P, the panel; K, the word or block; L, the output within the panel.
A kernel with a second weight includes this again, with a `suffix` for the names of its arrays and functions.
#}
{% set bits, panel, suffix = quantization.bits, quantization.panel, suffix | default("") %}
{% set tables = accesses | map(attribute="name") | select("in", ["scales" ~ suffix, "offsets" ~ suffix]) | list %}
// The offsets of four neighbouring outputs.
fn outputs_at{{ suffix }}(start: Offsets, output: u32) -> Offsets {
    var at = start;
{% for name in ["b" ~ suffix] + tables %}
    at.{{ name }} += output / {{ panel }}u * p.{{ name }}_P + output % {{ panel }}u;
{% endfor %}
    return at;
}

fn words_of{{ suffix }}(at: Offsets, word: u32) -> vec4<u32> { return bitcast<vec4<u32>>(load_b{{ suffix }}(at.b{{ suffix }} + word * {{ panel }}u)); }

{% for table in ("scales", "offsets") %}
{% set name = table ~ suffix %}
fn {{ table }}_of{{ suffix }}(at: Offsets, block: u32) -> vec4<f32> { return {{ "load_%s(at.%s + block * %du)" % (name, name, panel) if name in tables else "vec4<f32>()" }}; }

{% endfor %}
{% if not suffix %}
// The signed values of the codes at bit `shift`, below 16. Each becomes the low digits of a float whose last counted
// digit is worth 1, which is several times quicker than a conversion.
fn values_of(words: vec4<u32>, shift: u32) -> vec4<f32> {
    let base = (150u - shift) << 23u;
    let floats = bitcast<vec4<f32>>((words & vec4({{ 2 ** bits - 1 }}u << shift)) | vec4(base));
    return floats - from_bits(base | ({{ 2 ** (bits - 1) }}u << shift));
}
{% endif %}
