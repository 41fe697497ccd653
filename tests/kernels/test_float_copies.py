"""Arithmetic that drivers would simplify, with its operands passed around as programs pass them, against NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.translating import translated

HEAD = """
typedef struct { float value; } Box;
float same(float x) { return x; }
float twice_removed(float x) { return same(same(x)); }
float renamed(float x) { float a = x, b = a, c = b, d = c, e = d; return e; }
float in_array(float x) { float items[2] = {1.0f, x}; return items[1]; }
float in_struct(float x) { Box box = {x}; return box.value; }
float in_vector(float x) { float2 pair = (float2)(x, 1.0f); return pair.x; }
float chosen(float x, int which) { return which ? x : 1.0f; }
void store(float* place, float x) { *place = x; }
float as_bits(float x) { uint bits = as_int(x); return as_float(bits); }
float in_union(float x) { union { float value; int bits; } both; both.value = x; return both.value; }
float scaled(float x, float factor) { return x * factor; }
float by_pointer(float x) { float y; store(&y, x); return y; }
"""
COPIERS = ("twice_removed", "renamed", "in_array", "in_struct", "in_vector", "by_pointer", "as_bits", "in_union")
ROUTES = [
    *(f"{name}({{}})" for name in COPIERS),
    "chosen({}, 1)",
    "(y[0] = {}, y[0])",
]
# The operand that is passed around, and what is then computed from it.
RULES = [
    ("big + one", "{} - big"),
    ("big + one", "big - {}"),
    ("big - large", "{} + 0.5f"),
    ("big + 1.0f", "{} - 1e8f"),
    ("infinite", "{} - infinite"),
    ("infinite", "{} / infinite"),
    ("one", "infinite * ({} - one)"),
    ("0.0f", "infinite * {}"),
    ("exp(big)", "log({})"),
]
INPUTS = {"big": 1e8, "large": 1e8, "one": 1, "infinite": np.inf}


def assert_kept(operand, use, routes):
    passed = f"({operand})"
    for route in routes:
        passed = route.format(passed)
    loads = "".join(f"float {name} = x[{i}]; " for i, name in enumerate(INPUTS))
    source = f"{HEAD}kernel void k(global const float* x, global float* y) {{ {loads}y[0] = {use.format(passed)}; }}"
    x, y = np.array(list(INPUTS.values()), np.float32), np.full(1, 7, np.float32)
    translated("opencl", source)(x, y, grid=1)
    in_python = use.format(f"({operand})").replace("f ", " ").replace("f)", ")").removesuffix("f")
    with np.errstate(all="ignore"):
        expected = eval(in_python, {"exp": np.exp, "log": np.log, **dict(zip(INPUTS, x, strict=True))})
    np.testing.assert_array_equal(y, [expected], err_msg=use.format(passed))


@pytest.mark.parametrize(("operand", "use"), RULES)
def test_each_way_of_passing_a_value(operand, use):
    assert_kept(operand, use, [])
    for route in ROUTES:
        assert_kept(operand, use, [route])


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.sampled_from(RULES), st.lists(st.sampled_from(ROUTES), min_size=2, max_size=6))
def test_several_ways_in_a_row(rule, routes):
    assert_kept(*rule, routes)


@pytest.mark.parametrize(
    "route", ["({} * 1.0f)", "({} / 1.0f)", "(-1.0f * -{})", "scaled({}, 1.0f)", "fma({}, 1.0f, 0.0f)"]
)
def test_a_factor_of_one_is_a_copy(route):
    assert_kept("big + one", "{} - big", [route])


def test_a_long_chain_of_factors_of_either_sign():
    assert_kept("big + one", "{} - big", ["({}" + " * (one > 0 ? 1.0f : -1.0f)" * 40 + ")"])


@pytest.mark.parametrize(
    ("language", "body", "expected"),
    [
        ("cuda", "x[0] = __fsub_rn(__fadd_rn(a, b), a);", 0),
        ("cuda", "x[0] = fmaf(-1.f, a, fmaf(a, 1.f, b));", 0),
        ("metal", "float2x2 m(a), n(b); x[0] = ((m + n) - m)[0][0];", 0),
        ("metal", "x[0] = mix(x[2], b, 1.f);", np.nan),
    ],
)
def test_types_and_functions_of_one_language(language, body, expected):
    head = {"cuda": "__global__ void k(float* x)", "metal": "using namespace metal; kernel void k(device float* x)"}[
        language
    ]
    x = np.array([1e8, 1, np.nan], np.float32)
    translated(language, f"{head} {{ float a = x[0], b = x[1]; {body} }}")(x, grid=1)
    np.testing.assert_array_equal(x[0], expected)


def test_both_operands_of_precise_arithmetic_may_be_one_value():
    source = """#pragma OPENCL FP_CONTRACT OFF
    kernel void k(global float* x) { float a = x[0]; x[0] = a - a; }"""
    x = np.full(1, np.inf, np.float32)
    translated("opencl", source)(x, grid=1)
    assert np.isnan(x[0])


def test_a_softened_distance_is_left_as_it_is():
    source = "kernel void k(global float* x) { float a = x[0], b = x[1]; x[0] = a * a + b * b + 0.01f; }"
    assert "bitcast" not in translated("opencl", source).wgsl
