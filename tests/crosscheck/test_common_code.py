"""Spellings that are common in other projects, with their values, in both the original and the translation."""

import numpy as np
import pytest

import wgpuops as wo
from support.original_backends import require_backend
from support.translating import translated
from wgpuops.testing import assert_matches_original

METAL = """#include <metal_stdlib>
#include <simd/simd.h>
using namespace metal;
kernel void k(device float* out, texture2d<float> t, uint i [[thread_position_in_grid]]) {
    constexpr sampler near(address::repeat), blend(filter::linear, coord::pixel);
    %s
}"""
CUDA = """#include <cstddef>
struct Inner { short a; long long b; }; struct S { char c; int v; Inner in; int list[2]; };
struct Stack { int d[8]; int* top; __device__ Stack() : top(d) {} };
__global__ void k(float* out, int n) { %s }"""
TEXELS = np.arange(8, dtype=np.float32).reshape(2, 4, 1).repeat(4, axis=2)


def results(path, frame, body, expressions, *arguments, **launch):
    stores = "".join(f"out[{at}] = {each};\n" for at, each in enumerate(expressions))
    path.write_text(frame % (body + stores))
    out = assert_matches_original(path, "k", np.zeros(len(expressions), np.float32), *arguments, **launch)["out"]
    return dict(zip(expressions, out.tolist(), strict=True))


def test_metal(gpu, tmp_path):
    require_backend("metal")
    body = """
        vector_float2 p = {1, 2}; matrix_float4x4 m(3); simd_uint3 u = 7;
        m.columns[i % 1 + 1].x = 5;
        array<array<int, 2>, 2> z = {{{1, 2}, {3, 4}}};
        array<float2, 2> pairs = {{1, 2}};
        float3 one = {2}, each[2] = {2, 3};
        simd_vote few = simd_ballot(i < 3);
        threadgroup struct { int a, b; } pair;
        if (i == 0) pair.b = 6;
        threadgroup_barrier(mem_flags::mem_threadgroup);
        bool everyone = simd_active_threads_mask().all();
    """
    expected = {
        "p.y + u.z": 9,
        "m.columns[1].x + m.columns[3].w": 8,
        "z[1][0]": 3,
        "10 * pairs[0].y + pairs[1].x": 12,
        "one.x + one.y": 2,
        "10 * each[0].y + each[1].x": 23,
        "(simd_vote::vote_t)few": 7,
        "few.any() + 2 * few.all() + 4 * everyone": 5,
        "pair.b": 6,
        "t.sample(near, float2(0.3, 0.7), level(0)).x": 5,
        "t.sample(near, float2(0.3, 0.7), int2(-2, 1)).x": 3,
        "t.sample(blend, float2(1, 0.5), metal::level(0.0), int2(1, 1)).x": 5.5,
    }
    assert results(tmp_path / "k.metal", METAL, body, expected, TEXELS, grid=32, workgroup=32) == expected


def test_cuda(gpu, tmp_path):
    require_backend("cuda")
    expected = {"offsetof(S, v)": 4, "offsetof(S, in.b)": 16}
    assert results(tmp_path / "k.cu", CUDA, "", expected, 12, grid=1) == expected


@pytest.mark.parametrize(
    ("language", "body", "reason"),
    [
        ("metal", "*out = t.sample(near, float2(0), level(1)).x;", "no mipmaps"),
        ("metal", "*out = t.sample(near, float2(0), level(i)).x;", "no mipmaps"),
        ("metal", "*out = t.sample(near, float2(0), 1).x;", "no 'sample' takes"),
        ("metal", "constexpr sampler s(s_address::repeat);", "every axis is addressed alike"),
        ("metal", "float2x2 m(1); auto first = m.columns;", "can only be indexed"),
        ("cuda", "*out = offsetof(S, list[1]);", "cannot take an element"),
        ("cuda", "*out = offsetof(S, b);", "'b' is not one of S"),
        ("cuda", "Stack s; *s.top++ = n;", "a pointer to it or into it"),
    ],
)
def test_what_is_left_is_refused_by_its_cause(language, body, reason):
    with pytest.raises(wo.TranslationError, match=reason):
        translated(language, (METAL if language == "metal" else CUDA) % body)
