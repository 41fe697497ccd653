"""What a person who keeps the WGSL finds in it."""

import numpy as np
import pytest

import wgpuops as wo
from support.translating import run, translated

SOURCE = """// Threads along a tile's side.
#define TILE 16
constant float GAIN = 0.5f;  // found by trial

// Halves a value.
float halved(float x) { return x * GAIN; }

kernel void k(global float* out, uint n) {
    local float tile[TILE * TILE];
    const int last = TILE - 1;
    size_t i = get_global_id(0);
    /* Stage it,
       then wait. */
    tile[i] = out[i];  // one each
    barrier(CLK_LOCAL_MEM_FENCE);
    // Only those inside.
    for (size_t j = 0; j < TILE; j++)
        if (i < n) out[2 * i + j] = halved(tile[last]);
}"""


def test_comments_and_constants_stay_and_indices_take_one_word():
    wgsl = translated("opencl", SOURCE).wgsl
    for text in [
        "// Threads along a tile's side.\nconst TILE: i32 = 16;",
        "// found by trial\nconst GAIN: f32 = 0.5;",
        "const last: i32 = TILE - 1;",
        "array<f32, TILE * TILE>",
        "// Halves a value.\nfn halved",
        "    // Stage it,\n    // then wait.\n    tile[i] = out[i]; // one each\n",
        "    // Only those inside.\n    for (var j = 0u; j < u32(TILE); j++) {",
        "if i < args.n {",
        "out[2u * i + j] = halved(tile[last]);",
    ]:
        assert text in wgsl
    assert "vec2u" not in wgsl


def test_a_64_bit_argument_is_whole():
    source = "kernel void k(global long* out, long a, ulong2 b) { out[0] = a * 3; out[1] = (b / 7 + 1).y; }"
    assert run("opencl", source, -(2**40), (1, 2**63), size=2, dtype=np.int64).tolist() == [-3 * 2**40, 2**63 // 7 + 1]


def test_pointers_by_reference_by_address_and_in_a_struct():
    source = """struct Rows { const device int* at[2]; };
    void skip(const device int*& p) { p += 2; } int second(const device int** rows, int i) { return rows[i][1]; }
    kernel void k(device int* out, const device int* n) {
        Rows r; r.at[0] = n; r.at[1] = n + 4; skip(n);
        out[0] = *n; out[1] = second(&n, 0); out[2] = second(r.at, 1); }"""
    assert run("metal", source, np.arange(8, dtype=np.int32), size=3, dtype=np.int32).tolist() == [2, 3, 5]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("k.wgsl", b"// caf\xe9", r"k\.wgsl is not UTF-8"),
        ("k.wgsl", b"var<workgroup> f: array<bool, 2>; @compute @workgroup_size(2) fn k() { f[0] = true; }", "use u32"),
        ("host.toml", b'version = "1"\nsupply = []', r"host\.toml.*without quotes"),
        ("host.toml", b"version = 1\n[[supply]]\ndefines = {}", r"host\.toml.*no key 'language'"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(name, content, message, tmp_path):
    (path := tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=message):
        wo.kernel(path) if name.endswith("wgsl") else wo.translate(source=SOURCE, profile=path)
