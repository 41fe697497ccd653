{# GEMM hook: the words that gemm/rounding.wgsl wrote, with the rows side by side. #}
alias Cursor_a = u32;

fn seek_a(batch: Offsets, row: u32) -> u32 { return batch.a + row; }

fn fetch_a(cursor: u32, word: u32) -> vec4<i32> { return load_a(cursor + word * p.a_k0); }
