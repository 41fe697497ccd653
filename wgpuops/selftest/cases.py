"""A call for each kernel, at each workgroup size that a device gives it, with the values that compilers get wrong."""

import math
from collections.abc import Callable, Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import wgpuops.ops as ops
from wgpuops.ops.lowering.tiles import Use, tilings
from wgpuops.reference import DEFINITIONS
from wgpuops.runtime import Capabilities

Tensor = NDArray[Any]
ATTENTION = "scaled_dot_product_attention"
_SPECIAL = (0.0, 1.0, -1.0, np.inf, -np.inf, np.nan)
_PRODUCT_SIDES = (36, 100, 196, 388, 772, 1000, 1540, 3076)
_PRODUCT_DEPTHS = (68, 260, 1028)


class Data(NamedTuple):
    """An array of random numbers, of which `spots` are given values."""

    shape: tuple[int, ...]
    dtype: str = "float32"
    spots: tuple[tuple[Any, float], ...] = ()

    def drawn(self, rng: np.random.Generator) -> Tensor:
        normal = rng.standard_normal(self.shape, np.float32)
        scaled = normal > -0.5 if self.dtype == "bool" else 1000 * normal if "int" in self.dtype else normal
        values = scaled.astype(self.dtype)
        for index, value in self.spots:
            values[index] = value
        return values


class Case(NamedTuple):
    family: str
    name: str
    op: str
    inputs: tuple[Data, ...]
    # Makes the call, given the op or its definition and then the inputs.
    call: Callable[..., Any]
    # For `precision="fast"`, which only compiled functions have.
    fast: bool = False

    def run(self, *inputs: Any) -> Any:
        return self.call(getattr(ops, self.op), *inputs)

    def expected(self, *inputs: Tensor) -> Any:
        return self.call(DEFINITIONS[self.op], *inputs)


def _case(family: str, name: str, *inputs: Data, **settings: Any) -> Case:
    """The name's first word is the op."""
    return Case(family, name, name.split()[0], inputs, lambda op, *arrays: op(*arrays, **settings))


def cases(limits: Capabilities) -> list[Case]:
    arithmetic = [*_elementwise(), *_rows(), *_reductions(), *_products(limits), *_fast_products(), *_attention()]
    return [*arithmetic, *_images(), *_movement(), *_ordering()]


def _elementwise() -> Iterator[Case]:
    special = Data((1003,), spots=tuple(enumerate(_SPECIAL)))
    for op in ("log", "exp", "sqrt", "rsqrt", "sin", "tanh", "erfinv", "isnan"):
        yield _case("elementwise", f"{op} with special values", special)
    for op in ("maximum", "power", "less"):
        yield _case("elementwise", f"{op} with special values", special, Data(special.shape))
    yield _case("elementwise", "gelu in float16", Data((33, 31), "float16"))
    yield _case("elementwise", "mod of integers", Data((1003,), "int32"), Data((1003,), "int32", ((0, 0),)))
    yield _case("elementwise", "multiply of int64", Data((1003,), "int64", ((0, 2**30),)), Data((1003,), "int64"))
    yield _case("elementwise", "add of a row to many", Data((300, 1024)), Data((1024,)))


def _rows() -> Iterator[Case]:
    masked = ((np.s_[1, 1:], -np.inf), (2, -np.inf))
    for width in (3, 1000, 8192, 32_000, 50_001):
        yield _case("rows", f"softmax of {width}", Data((4, width), spots=masked))
    yield _case("rows", "softmax of columns", Data((1000, 24)), dim=0)
    yield _case("rows", "log_softmax of 30001", Data((3, 30_001)))
    for op, width in (("layer_norm", 768), ("layer_norm", 32_768), ("rms_norm", 4099)):
        yield _case("rows", f"{op} of {width}", Data((5, width)), normalized_shape=(width,))


def _reductions() -> Iterator[Case]:
    yield _case("reductions", "sum of rows", Data((50, 3000)), axis=1)
    yield _case("reductions", "sum of columns", Data((3000, 52)), axis=0)
    yield _case("reductions", "sum of integers", Data((100_003,), "int32"))
    yield _case("reductions", "max with NaN", Data((9, 777), spots=(((1, 5), np.nan), (2, -np.inf))), axis=1)
    yield _case("reductions", "argmax of rows", Data((9, 5001)), axis=1)
    yield _case("reductions", "var of columns", Data((30_000, 8), spots=(((7, 1), np.inf),)), axis=0)
    yield _case("scans", "cumsum of rows", Data((7, 5000)), axis=1)
    yield _case("scans", "cumsum of integer columns", Data((900, 12), "int32"), axis=0)


def _products(limits: Capabilities) -> Iterator[Case]:
    smallest: dict[object, tuple[int, int, int]] = {}
    for m, n, k in sorted(product(_PRODUCT_SIDES, _PRODUCT_SIDES, _PRODUCT_DEPTHS), key=math.prod):
        for use in (Use.ALIGNED, Use.PLANNED):
            smallest.setdefault(tilings(1, m, n, k, limits, use)[0].tile, (m, n, k))
    for m, n, k in dict.fromkeys(smallest.values()):
        yield _case("products", f"matmul {m}x{k}x{n}", Data((m, k)), Data((k, n)))
    yield _case("products", "linear of odd sizes", Data((67, 259)), Data((45, 259)), Data((45,)))
    yield _case("products", "matmul in float16", Data((3, 40, 64), "float16"), Data((3, 64, 48), "float16"))
    yield _case("products", "linear of one row", Data((1, 2048)), Data((100, 2048)))
    # Enough outputs halve the workgroup.
    many = 3 * limits.parallel_threads // 16
    for bits, rows, outputs in ((4, 1, 64), (4, 1, many), (8, 3, 50), (4, 70, 64)):
        yield _quantized(bits, rows, outputs)
    yield Case("quantised", "int4 take", "take", (Data((9,), "int32"),), _quantized_rows)
    yield Case("products", "a normed and gated row", "linear", (Data((1, 520)), *[Data((50, 520))] * 2), _gated_row)


def _gated_row(linear: Callable[..., Any], x: Any, gate: Any, up: Any) -> Any:
    normal = (ops.rms_norm if linear is ops.linear else DEFINITIONS["rms_norm"])(x, (520,), eps=1e-5)
    return linear(normal, gate) * linear(normal, up)


def _fast_products() -> Iterator[Case]:
    """Large enough for packed arithmetic to pay on any device."""
    rows, image = Data((388, 1028), "float16", (((5, 9), np.nan),)), Data((4, 64, 40, 40), "float16")
    for case in (
        _case("fast", "matmul in halves", rows, Data((1028, 388), "float16")),
        _case("fast", "linear in halves", rows, Data((387, 1028), "float16")),
        _case("fast", "conv2d in halves", image, Data((96, 64, 3, 3), "float16"), stride=2, padding=1),
        *(_quantized(bits, 1027, 2000)._replace(family="fast", name=f"int{bits} linear in bytes") for bits in (4, 8)),
    ):
        yield case._replace(fast=True)


def _quantized_rows(op: Callable[..., Any], indices: Any) -> Any:
    values, scales = (
        np.arange(40 * 64).reshape(40, 64) % 15 - 8,
        np.linspace(-1, 1, 80, dtype=np.float16).reshape(40, 2),
    )
    table = ops.Quantized(values, scales, bits=4) if op is ops.take else DEFINITIONS["dequantize"](values, scales)
    return op(table, indices % 40, 0)


def _quantized(bits: int, rows: int, outputs: int) -> Case:
    rng, half = np.random.default_rng(outputs), 1 << (bits - 1)
    values = rng.integers(-half, half, (outputs, 256), np.int8)
    scales, offsets = rng.standard_normal((2, outputs, 8), np.float32)

    def call(op: Callable[..., Any], x: Any) -> Any:
        if op is ops.linear:
            return op(x, ops.Quantized(values, scales, offsets, bits))
        return op(x, DEFINITIONS["dequantize"](values, scales, offsets, block_size=32))

    return Case("quantised", f"int{bits} linear {rows}x256x{outputs}", "linear", (Data((rows, 256)),), call)


def _attention() -> Iterator[Case]:
    short, long, wide = Data((2, 70, 32)), Data((24, 200, 64)), Data((2, 300, 260))
    # One query sees nothing, and another nothing in its first run of keys.
    mask = Data((70, 70), "bool", ((3, False), (np.s_[4, :40], False)))
    yield _case("attention", f"{ATTENTION} with a mask", short, short, short, mask)
    yield _case("attention", f"{ATTENTION} causal", long, long, long, is_causal=True)
    yield _case("attention", f"{ATTENTION} in steps", wide, wide, wide, is_causal=True)
    yield _case("attention", f"{ATTENTION} over a cache", short, short, short, is_causal="end", key_lengths=50)
    for keys, size in ((900, 64), (5000, 128)):
        cache, query = Data((2, keys, size), "float16"), Data((8, 1, size))
        yield _case("attention", f"{ATTENTION} of one query, {keys} keys", query, cache, cache, enable_gqa=True)


def _images() -> Iterator[Case]:
    image, weight = Data((2, 16, 19, 20)), Data((24, 16, 3, 3))
    outliers = image._replace(spots=(((0, 0, 5, 5), np.inf), ((1, 3, 9, 9), np.nan)))
    yield _case("convolution", "conv2d direct", outliers, weight, padding=1, stride=2)
    yield _case("convolution", "conv2d by Winograd", outliers, weight, padding=1, algorithm="winograd")
    yield _case("convolution", "conv2d depthwise", image, Data((16, 1, 3, 3)), padding=1, groups=16)
    yield _case("convolution", "conv_transpose2d", image, Data((16, 8, 4, 4)), stride=2, padding=1)
    yield _case("images", "max_pool2d dilated", outliers, kernel_size=3, padding=1, dilation=2)
    yield _case("images", "avg_pool2d", image, kernel_size=3, stride=2, padding=1)
    yield _case("images", "roi_pool", image, boxes=np.array([[1, 2, 3, 15, 12]], "f"), output_size=4)
    yield _case("images", "roi_align", image, boxes=np.array([[1, 2, 3, 15, 12]], "f"), output_size=4)
    yield _case("images", "grid_sample", image, Data((2, 7, 9, 2)), align_corners=False)
    yield _case("images", "interpolate bicubic", image, size=(31, 45), mode="bicubic")
    yield _case("images", "pad reflect", image, pad=(2, 3, 1, 4), mode="reflect")


def _assign(copy: Callable[..., Any], x: Any, numbers: Any, rows: Any) -> Any:
    result = copy(x)
    result[numbers % len(x)] = rows
    return result


def _movement() -> Iterator[Case]:
    matrix = Data((301, 403))
    yield Case("movement", "copy of a transpose", "copy", (matrix,), lambda op, x: op(x.T))
    yield Case("movement", "concatenate", "concatenate", (matrix, matrix), lambda op, *both: op(both, axis=1))
    yield _case("movement", "take", matrix, indices=np.array([300, 0, 17, -2]), axis=0)
    yield Case("movement", "assignment by indices", "copy", (matrix, Data((50,), "int32"), Data((50, 403))), _assign)
    yield _case("movement", "astype to bytes", Data((1003,), "int32"), dtype="uint8")


def _boxes(nms: Callable[..., Any], corners: Any, scores: Any) -> Any:
    return nms(np.concatenate([corners, corners + 1], axis=1), scores, 0.3, size=40)


def _add_rows(scatter_add: Callable[..., Any], x: Any, numbers: Any, rows: Any) -> Any:
    return scatter_add(x, 0, numbers % len(x), rows)


def _ordering() -> Iterator[Case]:
    line, integers = Data((300_001,), spots=tuple(enumerate(_SPECIAL))), Data((5000,), "int32")
    yield _case("sorting", "sort with special values", line)
    yield _case("sorting", "argsort of rows with ties", Data((3, 5000), "int32"))
    yield Case("sorting", "searchsorted", "searchsorted", (integers,), lambda op, x: op(np.arange(-999, 999, 7), x))
    yield Case("sorting", "nms", "nms", (Data((200, 2)), Data((200,))), _boxes)
    yield _case("counting", "flatnonzero", Data((5000,), "bool"), size=3000)
    yield Case("counting", "bincount", "bincount", (integers,), lambda op, x: op(x % 50, size=50))
    for dtype in ("int32", "float32"):
        inputs = Data((50,), dtype), integers, Data((5000,), dtype)
        yield Case("counting", f"scatter_add of {dtype}", "scatter_add", inputs, _add_rows)
    yield Case("counting", "arange", "arange", (integers,), lambda op, x: op(len(x)) + x)
