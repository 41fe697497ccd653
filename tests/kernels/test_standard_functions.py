"""The languages' maths and integer functions, translated, against float64 NumPy and Python's integers."""

import math

import numpy as np
import pytest

import wgpuops as wo

MAGNITUDES = np.array(
    [1e-20, 1e-7, 1e-3, 0.1, 0.3, 0.5, 0.75, 0.99, 1, 1.001, 1.5, 2, 2.5, 3, 7, 10.25, 30, 80, 7e9, 1e12, 3e18, 1e19]
)
X = np.float32([0, *MAGNITUDES, *-MAGNITUDES, 1000, np.pi, 1e6])
Y = np.float32(np.resize([2, -3, 0.5, 1, -0.25, 3, 7], X.size))
words = str.split
erf, erfc = np.vectorize(math.erf), np.vectorize(math.erfc)

gamma = np.vectorize(lambda x: math.gamma(x) if -1000 < x < 40 else math.inf)
log_gamma = np.vectorize(lambda x: math.lgamma(x) if x > -1000 else math.inf)
remainder = np.vectorize(math.remainder)


EVERYWHERE = {
    **{f"{name}(x)": getattr(np, name) for name in words("exp exp2 log log2 sqrt floor ceil trunc sign")},
    **{f"{name}(x)": getattr(np, name) for name in words("sin cos tan sinh cosh tanh")},
    **{f"a{name}(x)": getattr(np, f"arc{name}") for name in words("sin cos tan sinh cosh tanh")},
    "clamp(x, -y * y, y * y)": lambda x, y: np.clip(x, -y * y, y * y),
    "mix(x, y, y * 0.125f)": lambda x, y: x + (y - x) * y * 0.125,
    "step(x, y)": lambda x, y: 1.0 * (y >= x),
    "smoothstep(y, y + 2.0f, x)": lambda x, y: (t := np.clip((x - y) / 2, 0, 1)) * t * (3 - 2 * t),
    "fma(x, y, y * 8.0f)": lambda x, y: x * y + y * 8,
}
C_LIKE = {
    **{f"{name}(x)": getattr(np, name) for name in words("log10 fabs rint")},
    **{f"{name}(x, y)": getattr(np, name) for name in words("fmod fmin fmax copysign")},
    "atan2(x, y)": np.arctan2,
    "pow(x, y)": np.power,
    "rsqrt(x)": lambda x: 1 / np.sqrt(x),
    "exp10(x)": lambda x: 10**x,
    "round(x)": lambda x: np.trunc(x + np.copysign(0.5, x)),
    "fdim(x, y)": lambda x, y: np.maximum(x - y, 0),
    "sinpi(x)": lambda x: np.sin(np.pi * remainder(x, 2)).round(12) + x * np.pi * (abs(x) < 1e-12),
    "cospi(x)": lambda x: np.cos(np.pi * remainder(x, 2)).round(12),
}
FUNCTIONS = {
    "opencl": EVERYWHERE
    | C_LIKE
    | {f"{name}(x)": getattr(np, name) for name in words("expm1 log1p cbrt degrees radians")}
    | {
        "erf(x)": erf,
        "erfc(x)": erfc,
        "tgamma(x * 0.25f + 0.0625f)": lambda x: gamma(x * 0.25 + 0.0625),
        "lgamma(x * 0.25f + 3.0625f)": lambda x: log_gamma(x * 0.25 + 3.0625),
        "logb(x)": lambda x: np.floor(np.log2(abs(x))),
        "nextafter(y, x) - y": lambda x, y: np.nextafter(np.float32(y), np.float32(x)) - y,
        "rootn(x, 3)": np.cbrt,
        "atanpi(x)": lambda x: np.arctan(x) / np.pi,
        "floor(pow(floor(y * y), 3.0f))": lambda x, y: np.floor(y * y) ** 3,
        "hypot(x, y)": np.hypot,
        "remainder(x, y)": remainder,
        "mad(x, y, y * 8.0f)": lambda x, y: x * y + y * 8,
        "native_recip(y)": lambda x, y: 1 / y,
        "native_divide(x, y)": np.divide,
        "maxmag(x, y + 0.01f)": lambda x, y: np.where(abs(x) > abs(y + 0.01), x, y + 0.01),
    },
    "metal": EVERYWHERE
    | C_LIKE
    | {"saturate(x)": lambda x: np.clip(x, 0, 1), "precise::tanh(x)": np.tanh, "fast::exp(x)": np.exp},
    "glsl": EVERYWHERE
    | {"atan(x, y)": np.arctan2, "inversesqrt(x)": lambda x: 1 / np.sqrt(x), "roundEven(x)": np.rint},
}
# The vector type is spelled T.
KERNELS = {
    "opencl": "__kernel void k(__global const T* xs, __global const T* ys, __global T* results) {"
    "int i = get_global_id(0);",
    "metal": "#include <metal_stdlib>\nusing namespace metal;\n"
    "kernel void k(const device T* xs, const device T* ys, device T* results, uint i [[thread_position_in_grid]]) {",
    "glsl": "#version 450\nlayout(binding = 0) readonly buffer X { T xs[]; };"
    "layout(binding = 1) readonly buffer Y { T ys[]; }; layout(binding = 2) buffer R { T results[]; };"
    "void main() { uint i = gl_GlobalInvocationID.x;",
}


def evaluate(language, type_name, lanes, expressions, x, y):
    threads = x.size // lanes
    stores = "".join(f"results[{row * threads} + i] = {text};\n" for row, text in enumerate(expressions))
    source = f"{KERNELS[language]} T x = xs[i], y = ys[i];\n{stores}}}"
    translation = wo.translate(source=source, language=language, defines={"T": type_name})
    results = np.zeros((len(expressions), x.size), x.dtype)
    translation["main" if language == "glsl" else "k"](x, y, results, grid=threads)
    return zip(expressions, results, strict=True)


@pytest.mark.parametrize(
    ("language", "type_name", "lanes"),
    [
        ("opencl", "float", 1),
        ("metal", "float4", 4),
        ("glsl", "vec2", 2),
        pytest.param("opencl", "float8", 8, marks=pytest.mark.slow),
    ],
)
def test_maths(language, type_name, lanes):
    wrong = {}
    for text, actual in evaluate(language, type_name, lanes, FUNCTIONS[language], X, Y):
        with np.errstate(all="ignore"):
            exact = FUNCTIONS[language][text](*np.float64([X, Y])[: 1 + ("y" in text.partition("(")[2])])
            expected = exact.astype(np.float32)
        # WGSL leaves NaN and infinity to the driver, and GLSL promises little for small results or large angles.
        judged = np.isfinite(expected) & ((abs(X) < 4) | (language != "glsl"))
        close = np.isclose(actual, expected, rtol=1e-5, atol=1e-5 if language == "glsl" else 1e-36)
        if failed := np.flatnonzero(judged & ~close).tolist():
            wrong[text] = [f"{X[i]:g}, {Y[i]:g}: {actual[i]:.7g} not {expected[i]:.7g}" for i in failed[:3]]
    assert not wrong


def signed_bytes(value):
    return np.int32([value]).view(np.int8).astype(int)


def saturated(value):
    return min(max(value, -(2**31)), 2**31 - 1)


INTEGERS = [0, 1, -1, 5, -7, 31, 33, 1000, -65536, 2**31 - 1, -(2**31), 123456789]
C_INTEGER_FUNCTIONS = {
    "clz(x)": lambda x, y: 32 - (x % 2**32).bit_length(),
    "popcount(x)": lambda x, y: (x % 2**32).bit_count(),
    "hadd(x, y)": lambda x, y: (x + y) >> 1,
    "rhadd(x, y)": lambda x, y: (x + y + 1) >> 1,
    "rotate(x, y)": lambda x, y: (x % 2**32 * (2**32 + 1)) >> (32 - y % 32),
    "abs(x)": lambda x, y: abs(x),
}
INTEGER_FUNCTIONS = {
    "opencl": C_INTEGER_FUNCTIONS
    | {
        "mul_hi(x, y)": lambda x, y: x * y >> 32,
        "add_sat(x, y)": lambda x, y: saturated(x + y),
        "sub_sat(x, y)": lambda x, y: saturated(x - y),
        "abs_diff(x, y)": lambda x, y: abs(x - y),
        "mad24(x % 99, y % 99, 3)": lambda x, y: int(math.fmod(x, 99) * math.fmod(y, 99)) + 3,
        "dot_acc_sat_4x8packed_ss_int(x, y, x)": lambda x, y: saturated(x + int(signed_bytes(x) @ signed_bytes(y))),
        "bitselect(x, y, 255)": lambda x, y: x & ~255 | y & 255,
    },
    "metal": C_INTEGER_FUNCTIONS
    | {
        "mulhi(x, y)": lambda x, y: x * y >> 32,
        "addsat(x, y)": lambda x, y: saturated(x + y),
        "subsat(x, y)": lambda x, y: saturated(x - y),
        "absdiff(x, y)": lambda x, y: abs(x - y),
        "ctz(x)": lambda x, y: (x & -x).bit_length() - 1 if x else 32,
        "extract_bits(x, 4, 4)": lambda x, y: ((x >> 4 & 15) ^ 8) - 8,
    },
    "glsl": {
        "bitCount(x)": lambda x, y: (x % 2**32).bit_count(),
        "findLSB(x)": lambda x, y: (x & -x).bit_length() - 1,
        "findMSB(x)": lambda x, y: (~x if x < 0 else x).bit_length() - 1,
        "bitfieldReverse(x)": lambda x, y: int(f"{x % 2**32:032b}"[::-1], 2),
        "bitfieldInsert(x, y, 4, 8)": lambda x, y: x & ~0xFF0 | y << 4 & 0xFF0,
        "sign(x)": lambda x, y: (x > 0) - (x < 0),
    },
}


@pytest.mark.parametrize("language", INTEGER_FUNCTIONS)
def test_integer_functions(language):
    x, y = (np.int32(axis).ravel() for axis in np.meshgrid(INTEGERS, INTEGERS))
    for text, actual in evaluate(language, "int", 1, INTEGER_FUNCTIONS[language], x, y):
        expected = [INTEGER_FUNCTIONS[language][text](int(a), int(b)) % 2**32 for a, b in zip(x, y, strict=True)]
        assert actual.view(np.uint32).tolist() == expected, text
