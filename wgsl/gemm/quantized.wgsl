{# GEMM hook: a quantised weight, dequantised four outputs at a time on its way to workgroup memory. #}
{% set quantization = side.loader.settings %}
{% include "quantized/weights.wgsl" %}

alias Cursor_b = Offsets;

fn seek_b(batch: Offsets, output: u32) -> Offsets { return outputs_at(batch, output); }

fn fetch_b(cursor: Offsets, k: u32) -> vec4<f32> { return weights_at(cursor, k); }
