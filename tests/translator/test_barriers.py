"""Barriers and subgroup functions under control flow that WGSL would not take as it stands."""

import re

import numpy as np
import pytest

import wgpuops as wo
from support.backends import require_module
from support.translating import translated

SIZE, THREADS, COUNT = 64, 128, 100
X = np.arange(THREADS, dtype=np.int32) * 7 % 23
GROUPS, LANES = X.reshape(-1, SIZE), X.reshape(-1, 32)
INSIDE = np.arange(THREADS) < COUNT
ODD = X % 2 == 1


def spread(per_row, width):
    return np.repeat(per_row, width)


def opencl(body, before=""):
    return (
        "opencl",
        f"""{before}
        __kernel void k(__global int* out, __global const int* x, int n) {{
            __local int tile[{SIZE}], other[{SIZE}];
            int i = get_global_id(0), t = get_local_id(0);
            {body}
        }}""",
    )


def metal(body, before=""):
    return (
        "metal",
        f"""{before}
        kernel void k(device int* out, const device int* x, constant int& n, uint i [[thread_position_in_grid]],
                      uint lane [[thread_index_in_simdgroup]], uint group [[simdgroup_index_in_threadgroup]]) {{
            {body}
        }}""",
    )


SYNC = "barrier(CLK_LOCAL_MEM_FENCE);"
TREE_SUM = f"""int total(__local int* tile, int t) {{
    for (int step = {SIZE} / 2; step > 0; step /= 2) {{ {SYNC} if (t < step) tile[t] += tile[t + step]; }}
    {SYNC}
    return tile[0];
}}"""

CASES = {
    "after an early return": (
        opencl(f"if (i >= n) return; tile[t] = x[i]; {SYNC} out[i] = tile[t ^ 1];"),
        X.reshape(-1, 2)[:, ::-1].ravel() * INSIDE,
    ),
    "after a return from the function that the kernel ends with": (
        opencl(
            "swap(out, x, tile, n);",
            f"""void swap(__global int* out, __global const int* x, __local int* tile, int n) {{
                int i = get_global_id(0), t = get_local_id(0);
                if (i >= n) return; tile[t] = x[i]; {SYNC} out[i] = tile[t ^ 1];
            }}""",
        ),
        X.reshape(-1, 2)[:, ::-1].ravel() * INSIDE,
    ),
    "inside a bounds test": (
        opencl(f"if (i < n) {{ tile[t] = x[i]; {SYNC} out[i] = tile[t ^ 1]; }}"),
        X.reshape(-1, 2)[:, ::-1].ravel() * INSIDE,
    ),
    "threads that left change nothing": (
        opencl(
            f"""tile[t] = 0; {SYNC} if (i >= n) {{ out[i] = -1; return; }}
            tile[t] = x[i]; out[i] = 5; atomic_add(out + i, 1); out[i] += total(tile, t);""",
            TREE_SUM,
        ),
        np.where(INSIDE, 6 + spread((X * INSIDE).reshape(-1, SIZE).sum(1), SIZE), -1),
    ),
    "a return inside the loop": (
        opencl(f"for (int round = 0; ; round++) {{ if (round == x[i]) return; {SYNC} out[i] += 2; }}"),
        2 * X,
    ),
    "a return inside a loop before it": (
        opencl(f"for (int j = 0; j < x[i]; j++) if (j == 10) return; {SYNC} out[i] = 1;"),
        X <= 10,
    ),
    "a loop bound read from local memory": (
        opencl(f"tile[t] = x[i]; {SYNC} for (int j = 0; j < tile[3]; j++) {{ {SYNC} out[i]++; }}"),
        spread(GROUPS[:, 3], SIZE),
    ),
    "a break that all threads take together": (
        opencl(
            f"""if (t == 0) tile[0] = x[i + 1];
            while (1) {{ {SYNC} if (tile[0] == 0) break; {SYNC} if (t == 0) tile[0]--; out[i]++; }}"""
        ),
        spread(GROUPS[:, 1], SIZE),
    ),
    "a continue after the barrier": (
        opencl(f"for (int j = 0; j < 3; j++) {{ {SYNC} if (x[i] & 1) continue; out[i]++; }}"),
        3 * ~ODD,
    ),
    "a counter used first per thread, then by all": (
        opencl(f"int j; for (j = t; j < 70; j += {SIZE}) out[i]++; for (j = 0; j < 2; j++) {{ {SYNC} out[i] *= 2; }}"),
        np.where(np.arange(THREADS) % SIZE < 6, 8, 4),
    ),
    "a scan that swaps two arrays": (
        opencl(
            f"""__local int *from = tile, *to = other; from[t] = x[i];
            for (int step = 1; step < {SIZE}; step *= 2) {{
                {SYNC} to[t] = from[t] + (t >= step ? from[t - step] : 0);
                __local int* spare = from; from = to; to = spare;
            }}
            out[i] = from[t];"""
        ),
        GROUPS.cumsum(1).ravel(),
    ),
    "copies by the whole workgroup": (
        opencl(
            f"""event_t done = async_work_group_strided_copy(tile, x + get_group_id(0), {SIZE}, 2, 0);
            wait_group_events(1, &done); out[i] = tile[t ^ 1] + work_group_reduce_max(x[i]);"""
        ),
        X.reshape(-1, 2).T.reshape(-1, 2)[:, ::-1].ravel() + spread(GROUPS.max(1), SIZE),
    ),
    "a branch that all threads take, though nothing shows it": (
        opencl("if (x[i] >= 0) { tile[t] = x[i]; out[i] = total(tile, t); } out[i]++;", TREE_SUM),
        1 + spread(GROUPS.sum(1), SIZE),
    ),
    "a loop and a switch that all threads take alike": (
        opencl(
            "for (int j = t; j < 128; j += 64) switch (x[i] / 99) "
            f"{{ case 0: {SYNC} out[i] += 2; break; default: out[i]--; }}"
        ),
        np.full(THREADS, 4),
    ),
    "a helper that some lanes leave early": (
        metal(
            "out[i] = odd_sum(x[i]); out[i] += simd_sum(1);",
            "int odd_sum(int v) { if (v % 2 == 0) return -1; return simd_sum(v); }",
        ),
        32 + np.where(ODD, spread((X * ODD).reshape(-1, 32).sum(1), 32), -1),
    ),
    "quads, and shifts that fill": (
        metal("out[i] = 100 * quad_sum(x[i]) + simd_shuffle_and_fill_up(x[i], -x[i], 3);"),
        100 * spread(X.reshape(-1, 4).sum(1), 4) + np.hstack([-LANES[:, -3:], LANES[:, :-3]]).ravel(),
    ),
    "subgroup sums and scans": (
        metal("out[i] = 1000 * simd_sum(x[i]) + simd_prefix_exclusive_sum(x[i]);"),
        1000 * spread(LANES.sum(1), 32) + LANES.cumsum(1).ravel() - X,
    ),
    "a shuffle of a vector": (
        metal("int2 v = simd_shuffle_xor(int2(x[i], i), 1); out[i] = v.x + 100 * v.y;"),
        (X + 100 * np.arange(THREADS)).reshape(-1, 2)[:, ::-1].ravel(),
    ),
    "a sum in one subgroup only": (
        metal("int v = x[i]; if (group == 0) v = simd_sum(v); out[i] = v;"),
        np.where(np.arange(THREADS) % SIZE < 32, spread(LANES.sum(1), 32), X),
    ),
    "each side of a branch sums its own lanes": (
        metal("if (x[i] & 1) out[i] = simd_sum(x[i]); else out[i] = -simd_max(x[i]);"),
        np.where(ODD, spread((X * ODD).reshape(-1, 32).sum(1), 32), -spread((X * ~ODD).reshape(-1, 32).max(1), 32)),
    ),
    "lanes leave a loop one by one": (
        metal("for (int j = 0; j < x[i]; j++) { if (j == 2) continue; if (j == 20) break; out[i] += simd_sum(1); }"),
        sum(spread((j < LANES).sum(1), 32) * (j < X) for j in range(20) if j != 2),
    ),
    "a subgroup function in a helper, after a return": (
        metal(
            "if (int(i) >= n) return; int v = 0; if (x[i] & 1) add(v, x[i]); out[i] = v;",
            "void add(thread int& to, int v) { for (int j = 0; j < 2; j++) to += simd_sum(v); }",
        ),
        2 * spread((X * ODD * INSIDE).reshape(-1, 32).sum(1), 32) * ODD * INSIDE,
    ),
}


@pytest.mark.parametrize(("program", "expected"), CASES.values(), ids=CASES)
def test_results(program, expected):
    out = np.zeros(THREADS, np.int32)
    translated(*program)(out, X, COUNT, grid=THREADS, workgroup=SIZE)
    np.testing.assert_array_equal(out, expected)


@pytest.mark.slow
def test_chromium_accepts_the_uniformity():
    require_module("playwright")
    from tools.corpus.compilers import chromium

    assert chromium([translated(*program).wgsl for program, _ in CASES.values()]) == [None] * len(CASES)


def test_barriers_on_both_sides_of_a_divergent_branch_are_refused():
    with pytest.raises(wo.TranslationError, match="wait in the other branch") as caught:
        translated(*opencl(f"if (t < 16) {{ {SYNC} }} else {{ {SYNC} }}"))
    assert caught.value.source_line[caught.value.column - 1 :].startswith("barrier(")


NATIVE = """__attribute__((intel_reqd_sub_group_size(WIDTH))) kernel void k(global int* out, global const int* x) {
    int i = get_global_id(0), v = x[i];
    out[i] = sub_group_reduce_add(v) + 100 * sub_group_shuffle_xor(v, 1);
    out[i] += (int)(sub_group_reduce_max((long)v << 40) >> 40);
    if (v & 1) out[i] += 1000 * sub_group_scan_inclusive_add(v) + sub_group_scan_inclusive_max(v);
}"""


@pytest.mark.parametrize("width", [4, 8, 16, 32])
def test_the_devices_own_subgroups_serve_only_at_the_originals_width(width, monkeypatch):
    device, launched = wo.current_device(), []
    run = device.run
    monkeypatch.setattr(
        device, "run", lambda launches, *rest, **more: (launched.extend(launches), run(launches, *rest, **more))[1]
    )
    out, lanes = np.zeros(THREADS, np.int32), X.reshape(-1, width)
    translated("opencl", NATIVE, defines={"WIDTH": width})(out, X, grid=THREADS, workgroup=SIZE)
    odd = lanes * (lanes % 2)
    whole = spread(lanes.sum(1) + lanes.max(1), width) + 100 * X.reshape(-1, 2)[:, ::-1].ravel()
    np.testing.assert_array_equal(out, whole + ODD * (1000 * odd.cumsum(1) + np.maximum.accumulate(odd, 1)).ravel())
    is_certain = device.capabilities.fixed_subgroups and device.capabilities.subgroup_size == width
    assert any("subgroupAdd(" in each.shader.source for each in launched) == is_certain


def test_the_subgroup_width_that_a_kernel_asks_for():
    source = """__attribute__((intel_reqd_sub_group_size(16)))
    __kernel void k(__global uint* out, __global const uint* x) {
        uint2 pair = intel_sub_group_block_read2(x + 32 * get_sub_group_id());
        out[get_global_id(0)] = pair.y + intel_sub_group_shuffle(pair.x, 5);
    }"""
    out = np.zeros(SIZE, np.uint32)
    translated("opencl", source)(out, X.astype(np.uint32), grid=SIZE, workgroup=SIZE)
    np.testing.assert_array_equal(out, (LANES[:, 16:] + LANES[:, 5:6]).ravel())


def test_simdgroup_matrices(rng):
    source = """kernel void k(device float* out, const device float* a, const device half* b,
                              uint group [[simdgroup_index_in_threadgroup]]) {
        simdgroup_float8x8 sum = make_filled_simdgroup_matrix<float, 8>(1.0f), left, twice(2.0f);
        simdgroup_half8x8 right;
        for (int k = 0; k < 16; k += 8) {
            simdgroup_load(left, a, 16, ulong2(k, 8 * group));
            simdgroup_load(right, b + k, 16, 0, true);
            simdgroup_multiply_accumulate(sum, left, right, sum);
        }
        simdgroup_multiply(sum, sum, twice);
        simdgroup_store(sum, out + 64 * group);
    }"""
    a, b = rng.integers(-5, 5, (16, 16)).astype(np.float32), rng.integers(-5, 5, (8, 16)).astype(np.float16)
    out = np.zeros((16, 8), np.float32)
    translated("metal", source)(out, a, b, grid=64, workgroup=64)
    np.testing.assert_array_equal(out, 2 * (a @ b.T + 1))


SHARED_BOOLEANS = {
    "opencl": """
    typedef struct { bool odd; bool small; int number; } Item;
    kernel void k(global int* out, local bool* given) {
        local bool flags[64]; local Item items[64];
        int t = get_local_id(0);
        flags[t] = t % 3 == 0; given[t] = t % 5 == 0;
        Item own = {t % 2 == 1, t < 7, t};
        items[t] = own;
        barrier(CLK_LOCAL_MEM_FENCE);
        int u = 63 - t;
        out[u] = flags[u] + 2 * given[u] + 4 * items[u].odd + 8 * items[u].small + 16 * items[u].number;
    }""",
    "glsl": """#version 450
    layout(local_size_x = 64) in;
    layout(binding = 0) buffer Out { int result[]; };
    shared bool flags[64]; shared bvec3 triples[64];
    void main() {
        int t = int(gl_LocalInvocationID.x), u = 63 - t;
        flags[t] = t % 3 == 0; triples[t] = bvec3(t % 5 == 0, t % 2 == 1, t < 7);
        barrier();
        ivec3 three = ivec3(triples[u]);
        result[u] = int(flags[u]) + 2 * three.x + 4 * three.y + 8 * three.z + 16 * u;
    }""",
}


@pytest.mark.parametrize("language", SHARED_BOOLEANS)
def test_booleans_in_workgroup_memory(language):
    kernel, out, t = translated(language, SHARED_BOOLEANS[language]), np.zeros(64, np.int32), np.arange(64)
    kernel(out, *[wo.Local(64)] * (language == "opencl"), grid=64, workgroup=64)
    assert out.tolist() == ((t % 3 == 0) + 2 * (t % 5 == 0) + 4 * (t % 2) + 8 * (t < 7) + 16 * t).tolist()
    # Only NVIDIA's driver would show the fault.
    assert not re.search(r"var<workgroup>.*(bool|Item)", kernel.wgsl)
