{# GEMM hook: a quantised weight, dequantised four outputs at a time on its way to workgroup memory. #}
{% set quantization = side.loader.settings %}
{% include "quantized/weights.wgsl" %}

alias Cursor_b = Offsets;

fn seek_b(batch: Offsets, output: u32) -> Offsets { return outputs_at(batch, output); }

fn fetch_b(cursor: Offsets, k: u32) -> vec4<f32> {
{% set per_word = 32 // quantization.bits %}
    let words = words_of(cursor, k / {{ per_word }}u) >> vec4(k % {{ per_word }}u * {{ quantization.bits }}u);
    let block = k / p.block_size;
    return values_of(words, 0u) * scales_of(cursor, block) + offsets_of(cursor, block);
}
