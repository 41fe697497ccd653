"""What drivers would optimise away, and the standard functions at their edges, against NumPy in float32."""

import itertools
import math

import numpy as np
import pytest
from numpy import inf, nan

import wgpuops as wo
from support.translating import run, translated
from wgpuops.translator import dialects, specifications, unit

X = np.float32([1, 1.5, nan, inf, 1e8, 0, 1 + 2**-12, 2049])
IDIOMS = {
    "x[2] != x[0]": 1,
    "!(x[2] < x[0])": 1,
    "x[2] >= x[2]": 0,
    "x[0] / 0.0f": inf,
    "x[0] / zero": inf,
    "over(-x[0], 0)": -inf,
    "x[3] * 0.0f": nan,
    "x[3] - x[3]": nan,
    "(x[1] + 12582912.f) - 12582912.f": 2,
    "(x[1] + 12582912.f) - 12582910.f": 4,
    "less(x[0] + x[4], x[4])": 0,
    "lost(x[4], x[0])": 1,
    "fma(x[6], x[6], -(x[6] * x[6]))": 2**-24,
    "(x[4] * 0x1p112f) * 0x1p-110f": inf,
    "x[4] * 1e-15f * 1e-15f * 1e-15f": 1e-37,
    "(x[0] + 1e-6f) - 1.0f": 2**-20,
    "zero * x[3]": nan,
    "fma(0.0f, x[3], x[0])": nan,
    "1 / (0.0f - x[5])": inf,
    "native_log(exp(x[7]))": inf,
    "pown(-x[0], 16777217)": -1,
    "((int4)(bool)x[0]).x + ((int4)(x[0] > 0)).x": 0,
    "fmax(-INFINITY, x[0])": 1,
    "convert_float_rtz(0x7fffffff - (int)x[5])": 2**31 - 128,
    "convert_float_rtp((1L << 40) + (long)x[0])": 2**40 + 2**17,
    "(vstore_half_rtp(x[7], 0, (half*)&bits), vload_half(0, (half*)&bits))": 2050,
    "(vstore_half_rtz(x[4], 0, (half*)&bits), vload_half(0, (half*)&bits))": 65504,
    "remquo(x[7], 10.0f, &bits)": -1,
    "+bits": 205 % 128,
    "(lgamma_r(-x[1] + 1, &bits), bits)": -1,
    "nan(3u)": nan,
    "vec_step(float3)": 4,
    "mad_sat((int)x[4], 100, -5) >> 20": 2047,
    "mul_hi(-(long)x[4] << 30, 1L << 40) / 1000": -6400000,
    "clz((ulong)x[4] << 10)": 27,
    "length((float2)(3 * x[4] * 1e20f, 4e28f))": 5e28,
    "normalize((float2)(x[3], x[0])).x": 1,
}


def test_idioms_survive_the_driver():
    stores = "".join(f"out[{i}] = {text};" for i, text in enumerate(IDIOMS))
    source = f"""float over(float a, float b) {{ return a / b; }} float less(float a, float b) {{ return a - b; }}
    float lost(float sum, float item) {{ float total = sum + item; return item - (total - sum); }}
    kernel void k(global float* out, global const float* x) {{ float zero = 0; int bits = 0; {stores} }}"""
    out = run("opencl", source, X, size=len(IDIOMS))
    assert dict(zip(IDIOMS, out.tolist(), strict=True)) == pytest.approx(IDIOMS, rel=4e-7, abs=0, nan_ok=True)


def test_no_infinity_is_a_constant():
    wgsl = translated("metal", "kernel void k(device float* o) { o[0] = max(o[1], -INFINITY); }").wgsl
    assert "bitcast<f32>(0xff800000u ^ args.runtime_zero)" in wgsl


def scalar(function):
    def guarded(*numbers):
        try:
            return function(*numbers)
        except OverflowError:
            return inf
        except ValueError:
            return nan

    return np.vectorize(guarded, otypes=[float])


EDGES = [0.0, -0.0, 1, -1, 0.5, -2, 3, 89, 1e30, -1e30, 3e38, inf, -inf, nan]
UNARY = "exp exp2 expm1 log log2 log10 log1p sqrt cbrt sin cos tan sinh cosh tanh floor ceil trunc rint fabs"
AT_EDGES = {
    **{f"{name}(x)": lambda x, y, name=name: getattr(np, name)(x) for name in UNARY.split()},
    **{
        f"a{name}(x)": lambda x, y, name=name: getattr(np, f"arc{name}")(x)
        for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh"]
    },
    **{f"{name}(x, y)": getattr(np, name) for name in ["hypot", "fmod", "fmin", "fmax", "copysign"]},
    "atan2(x, y)": np.arctan2,
    "pow(x, y)": np.power,
    "rsqrt(x)": lambda x, y: 1 / np.sqrt(x),
    "exp10(x)": lambda x, y: 10**x,
    "round(x)": lambda x, y: np.trunc(x + np.copysign(0.5, x)),
    "sign(x)": lambda x, y: np.nan_to_num(np.sign(x)),
    "fdim(x, y)": lambda x, y: np.where(x <= y, 0, x - y),
    "erf(x)": lambda x, y: scalar(math.erf)(x),
    "erfc(x)": lambda x, y: scalar(math.erfc)(x),
    "tgamma(x)": lambda x, y: np.where(x == 0, 1 / x, scalar(math.gamma)(x)),
    "lgamma(x)": lambda x, y: np.where((x <= 0) & (x == np.floor(x)), inf, scalar(math.lgamma)(x)),
    "remainder(x, y)": scalar(math.remainder),
    "logb(x)": lambda x, y: np.floor(np.log2(abs(x))),
    "sinpi(x)": lambda x, y: np.sin(np.pi * scalar(math.remainder)(x, 2)).round(12),
    "cospi(x)": lambda x, y: np.cos(np.pi * scalar(math.remainder)(x, 2)).round(12),
    "ldexp(x, 3)": lambda x, y: x * 8,
    "modf(x, &y)": lambda x, y: np.modf(x)[0],
    "fract(x, &y)": lambda x, y: np.where(np.isinf(x), 0, x - np.floor(x)),
}


def test_functions_at_their_edges():
    x, y = np.float32(list(itertools.product(EDGES, EDGES))).T.copy()
    stores = "".join(f"out[{row * x.size} + i] = {text};" for row, text in enumerate(AT_EDGES))
    source = f"""kernel void k(global float* out, global const float* xs, global const float* ys) {{
        int i = get_global_id(0); float x = xs[i], y = ys[i]; {stores} }}"""
    results, wrong = run("opencl", source, x, y, size=(len(AT_EDGES), x.size), grid=x.size), {}
    for (text, function), actual in zip(AT_EDGES.items(), results, strict=True):
        with np.errstate(all="ignore"):
            expected = function(np.float64(x), np.float64(y)).astype(np.float32)
        close = np.isclose(actual, expected, rtol=3e-5, atol=1e-36, equal_nan=True)
        if failed := {f"{x[i]:g}{f', {y[i]:g}' * ('y' in text[-3:])}: {actual[i]:g}" for i in np.flatnonzero(~close)}:
            wrong[text] = sorted(failed)[:4]
    assert not wrong, wrong


@pytest.mark.parametrize("language", dialects.DIALECTS)
def test_each_function_of_the_specification_is_there_or_refused_by_name(language):
    dialect = dialects.DIALECTS[language]
    library = unit._library(dialect)[0]
    library = library.namespace(dialect.exports) if dialect.exports else library
    assert [name for name in getattr(specifications, f"{language.upper()}_FUNCTIONS") if not library.find(name)] == []
    name = min(name for name in dialect.refused if not name.startswith(("coop", "fcoop", "<")))
    with pytest.raises(wo.TranslationError, match=f"'{name}' is not supported"):
        marker = next((word for word, meaning in dialect.qualifiers.items() if meaning == "kernel"), "")
        translated(language, f"{marker} void main() {{ {name}(1); }}")


def test_bfloat_rounds_and_lies_in_16_bits():
    source = """kernel void k(device bfloat* out, constant bfloat& by, const device float* x) {
        out[0] = bfloat(x[0]); out[1] = bfloat(x[1]) * by; out[2] = bfloat(x[2]); }"""
    out = run("metal", source, 1.5, np.float32([257, 3, 259]), size=3, dtype=np.uint16)
    assert (out.astype(np.uint32) << 16).view(np.float32).tolist() == [256, 4.5, 260]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("o[i] = a / threadIdx.y;", inf),
        ("o[i] = 1 / (1 + a / threadIdx.z);", 0),
        ("float d = i * 0; o[i] = fminf(a / (2 * d), 5);", 5),
        ("o[i] = a / sqrtf(i % 1);", inf),
        ("float z = threadIdx.y ? a : 0; o[i] = a / sqrtf(z);", inf),
        ("float s = 0; for (int j = 1; j < blockDim.y; j++) s += x[j]; o[i] = a / s;", inf),
        ("o[i] = expf(100 * a) * threadIdx.y;", nan),
        ("o[i] = fmaf(expf(100 * a), threadIdx.z, 1);", nan),
        ("float z = 0; o[i] = z / z;", nan),
        ("float z = 0; o[i] = 0.0f / z;", nan),
        ("o[i] = float(threadIdx.y) / float(threadIdx.z);", nan),
        ("float z = 0; o[i] = z / (a - x[1]);", nan),
        ("float s = 0; int n = 0; for (int j = 0; j < 0; j++) { s += a; n++; } o[i] = s / n;", nan),
        ("float3 v = make_float3(0, 0, 0); o[i] = v.x / sqrtf(v.x * v.x + v.y * v.y);", nan),
        ("o[i] = float(threadIdx.y) / (blockDim.y - 1);", nan),
    ],
)
def test_a_zero_that_only_the_driver_knows(body, expected):
    source = f"__global__ void k(float* o, const float* x) {{ int i = threadIdx.x; float a = x[i]; {body} }}"
    out = np.full(8, 7, np.float32)
    wo.translate(source=source)["k"](out, np.full(8, 3, np.float32), grid=8, workgroup=8)
    np.testing.assert_array_equal(out, np.full(8, expected, np.float32))


def test_a_divisor_that_the_driver_writes_into_the_shader():
    """Mesa 22 compiles a kernel again for an argument that decides a long branch."""
    body = "int i = get_global_id(0); float v = x[i] / a; if (a > 1) v = sin(v) + pow(v, 1.3f); x[i] = v;"
    x = np.float32([1, -2, 0, 4])
    wo.translate(source=f"kernel void k(global float* x, float a) {{ {body} }}", language="opencl")["k"](x, 0, grid=4)
    np.testing.assert_array_equal(x, [inf, -inf, nan, inf])


def test_a_quantised_product_needs_no_guard():
    body = "int i = threadIdx.x, code = (q[i] >> 4 & 15) - 8; o[i] = o[i] * code;"
    assert "opaque" not in wo.translate(source=f"__global__ void k(float* o, const int* q) {{ {body} }}")["k"].wgsl
