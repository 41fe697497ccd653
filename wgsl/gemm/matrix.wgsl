{# GEMM hook: an operand that lies in memory as a matrix, with any strides. #}
alias Cursor_{{ side.name }} = Offsets;

fn seek_{{ side.name }}(batch: Offsets, line: u32) -> Offsets { return along_{{ side.label }}(batch, line); }

fn fetch_{{ side.name }}(cursor: Offsets, k: u32) -> {{ arithmetic.element | lanes(4 if side.loader.vector else 1) }} { return read_{{ side.name }}(along_k(cursor, k)); }
