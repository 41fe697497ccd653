{# GEMM hook: a quantised weight, four outputs at a time. It is staged as floats, or for gemm/bytes.wgsl as signed bytes. #}
{% set quantization = side.loader.settings %}
{% include "quantized/weights.wgsl" %}

alias Cursor_b = Offsets;

fn seek_b(batch: Offsets, output: u32) -> Offsets { return outputs_at(batch, output); }

{% if arithmetic.name == "bytes" %}
alias Raw_b = vec4<u32>;

fn fetch_b(cursor: Offsets, word: u32) -> Raw_b { return words_of(cursor, word / {{ 8 // quantization.bits }}u); }

fn decode_b(codes: Raw_b, step: u32) -> vec4<i32> {
{% if quantization.bits == 4 %}
    // The even codes of eight, or the odd ones, each raised to the 8-bit code of the same value.
    let raised = ((codes >> vec4(step % 2u * 4u)) & vec4(0x0f0f0f0fu)) + 0x78787878u;
{% else %}
    let raised = codes;
{% endif %}
    return bitcast<vec4<i32>>(raised ^ vec4(0x80808080u));
}
{% else %}
{% set per_word = 32 // quantization.bits %}
struct Raw_b { words: vec4<u32>, scales: vec4<f32>, offsets: vec4<f32> }

fn fetch_b(cursor: Offsets, k: u32) -> Raw_b {
    let block = k / p.block_size;
    return Raw_b(words_of(cursor, k / {{ per_word }}u), scales_of(cursor, block), offsets_of(cursor, block));
}

// A stage starts at the start of a word.
fn decode_b(raw: Raw_b, step: u32) -> vec4<f32> {
    return values_of(raw.words >> vec4(step % {{ per_word }}u * {{ quantization.bits }}u), 0u) * raw.scales + raw.offsets;
}
{% endif %}
