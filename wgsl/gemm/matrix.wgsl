{# GEMM hook: an operand that lies in memory as a matrix, with any strides. #}
alias Cursor_{{ side }} = Offsets;

fn seek_{{ side }}(batch: Offsets, line: u32) -> Offsets { return along_{{ label }}(batch, line); }

fn fetch_{{ side }}(cursor: Offsets, k: u32) -> {{ "vec4<f32>" if loader.vector else "f32" }} { return read_{{ side }}(along_k(cursor, k)); }
