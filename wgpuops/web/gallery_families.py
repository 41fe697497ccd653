"""The calls that the gallery shows. Their inputs are smooth, so that each result is a recognisable picture."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import wgpuops.ops as wo

Results = dict[str, Any]
SIDE = 48


class Family(NamedTuple):
    title: str
    # Gives each result by its caption.
    function: Callable[..., Results]
    inputs: tuple[NDArray[Any], ...]


def families() -> list[Family]:
    ramp = np.linspace(-1, 1, 65, dtype=np.float32)
    wave = np.cos(5 * ramp) + np.float32(1.5)
    rows, columns = np.meshgrid(ramp[:40], ramp[:64], indexing="ij")
    matrix = np.sin(7 * rows * columns + 3 * columns) + rows
    picture = _picture()
    return [
        Family("Convolution", _convolutions, (picture,)),
        Family("Pooling", _pools, (picture,)),
        Family("Resizing and padding", _resampling, (picture,)),
        Family("Matrix products and attention", _products, (matrix,)),
        Family("Softmax and normalisation", _normalisation, (matrix, picture)),
        Family("Reductions and scans", _reductions, (matrix,)),
        Family("Layout and lookup", _layouts, (picture,)),
        Family("Activations", _activations, (7 * ramp,)),
        Family("Functions of one array", _unary, (3 * ramp, 0.95 * ramp, 2 * ramp + np.float32(2.1))),
        Family("Arithmetic", _arithmetic, (3 * ramp, wave)),
        Family("Comparison and logic", _logic, (np.round(3 * ramp), np.round(wave), ramp > 0, wave > 1.5)),
        Family("Float16 and integers", _dtypes, (picture.astype(np.float16), matrix.astype(np.float16))),
    ]


def _picture() -> NDArray[np.float32]:
    """Three overlapping discs on a gradient."""
    y, x = np.mgrid[0 : 1 : SIDE * 1j, 0 : 1 : SIDE * 1j]
    discs = [np.hypot(x - cx, y - cy) < 0.26 for cx, cy in ((0.5, 0.34), (0.34, 0.62), (0.66, 0.62))]
    ground = [0.1 + 0.15 * x, 0.12 + 0.1 * y, 0.22 + 0.2 * y]
    return np.asarray(np.where(discs, 0.92, ground)[None], np.float32)


def _filters(taps: NDArray[Any]) -> NDArray[np.float32]:
    """A dense weight that applies `taps` to each of three channels."""
    return np.asarray(np.eye(3)[:, :, None, None] * taps, np.float32)


def _weight(rows: int, columns: int) -> NDArray[np.float32]:
    return np.cos(np.outer(np.arange(rows), np.arange(columns) + 0.5) * np.pi / columns / 4).astype(np.float32)


def _each(names: str, *inputs: Any, **attributes: Any) -> Results:
    return {name: getattr(wo, name)(*inputs, **attributes) for name in names.split()}


def _convolutions(x: Any) -> Results:
    edges = _filters(np.array([[0, -1, 0], [-1, 4, -1], [0, -1, 0]]))
    emboss = _filters(np.array([[-2, -1, 0], [-1, 1, 1], [0, 1, 2]]))
    tent = [0.6, 1, 0.6]
    swap = np.roll(np.eye(3, dtype=np.float32), 1, axis=0)[:, :, None, None]
    return {
        "conv2d": wo.conv2d(x, edges, np.full(3, 0.3, np.float32), padding=1, algorithm="direct"),
        "conv2d, Winograd": wo.conv2d(x, emboss, padding=1, algorithm="winograd"),
        "conv2d, 1x1": wo.conv2d(x, swap),
        "conv2d, depthwise": wo.conv2d(x, np.full((3, 1, 7, 7), 1 / 49, np.float32), padding=3, groups=3),
        "conv2d, dilated": wo.conv2d(x, _filters(np.full((3, 3), 1 / 9)), stride=2, padding=6, dilation=6),
        "conv_transpose2d": wo.conv_transpose2d(x[..., ::4, ::4], _filters(np.outer(tent, tent)), stride=3),
    }


def _pools(x: Any) -> Results:
    return {
        **_each("max_pool2d avg_pool2d", x, 5, 4, 2),
        "adaptive_avg_pool2d": wo.adaptive_avg_pool2d(x, (5, 7)),
        "roi_pool": wo.roi_pool(x, np.array([[0, 6, 4, 30, 28]], np.float32), 12),
    }


def _resampling(x: Any) -> Results:
    small = x[..., 2::5, 2::5]
    sizes = {mode: wo.interpolate(small, (36, 36), mode=mode) for mode in ("nearest", "bilinear", "bicubic")}
    borders = {mode: wo.pad(x, (20, 20, 12, 12), mode) for mode in ("constant", "replicate", "reflect", "circular")}
    return {f"interpolate, {mode}": y for mode, y in sizes.items()} | {f"pad, {mode}": y for mode, y in borders.items()}


def _products(x: Any) -> Results:
    weight, heads = _weight(48, 64), x.reshape(1, 1, 40, 64)
    return {
        "matmul": wo.matmul(x, x.T),
        "linear": wo.linear(x, weight, np.linspace(0, 1, 48, dtype=np.float32)),
        "linear, int8": wo.linear(x, wo.quantize(weight, bits=8)),
        "linear, int4": wo.linear(x[:1], wo.quantize(weight, bits=4)),
        "attention": wo.scaled_dot_product_attention(heads, heads, heads),
        "attention, causal": wo.scaled_dot_product_attention(heads, heads, heads, is_causal=True),
    }


def _normalisation(x: Any, picture: Any) -> Results:
    gains = np.array([1.2, 0.7, 0.4], np.float32)
    return {
        **_each("softmax log_softmax", x),
        **_each("layer_norm rms_norm", x, (64,), np.linspace(0.5, 1.5, 64, dtype=np.float32)),
        "batch_norm": wo.batch_norm(picture, gains / 4, gains),
        "scale": wo.scale(picture, gains, gains[::-1] / 4),
    }


def _reductions(x: Any) -> Results:
    return {
        **_each("sum mean min max argmax", x, axis=0),
        "prod": wo.prod(x[:4], axis=0),
        "cumsum": wo.cumsum(x, axis=1),
    }


def _layouts(x: Any) -> Results:
    return {
        "transpose": wo.transpose(x, (0, 1, 3, 2)),
        "reshape": wo.reshape(x, (1, 3, SIDE // 2, SIDE * 2)),
        "broadcast_to": wo.broadcast_to(x[:, :, SIDE // 2 : SIDE // 2 + 1], x.shape),
        "copy": wo.copy(x[:, :, ::-1]),
        "concatenate": wo.concatenate([x, x[:, ::-1]], axis=3),
        "take": wo.take(x, np.arange(SIDE).reshape(4, -1)[::-1].ravel(), axis=3),
        "pack": wo.pack(x, "NC4HW4").reshape(SIDE, -1),
        "unpack": wo.unpack(wo.pack(x, "NC16HW16"), "NC16HW16", x.shape),
    }


def _activations(x: Any) -> Results:
    return {
        **_each("relu relu6 sigmoid silu softplus hardswish hardsigmoid gelu", x),
        "leaky_relu": wo.leaky_relu(x, 0.2),
        "prelu": wo.prelu(x, np.array([-0.5], np.float32)),
    }


def _unary(x: Any, unit: Any, positive: Any) -> Results:
    return {
        **_each(
            "abs negative square sign ceil floor round exp expm1 sin cos arctan sinh cosh tanh arcsinh erf erfc", x
        ),
        **_each("tan arcsin arccos arctanh erfinv", unit),
        **_each("sqrt rsqrt reciprocal log log1p", positive),
        "arccosh": wo.arccosh(positive + 1),
    }


def _arithmetic(x: Any, y: Any) -> Results:
    return {
        **_each("add subtract multiply divide floor_divide mod minimum maximum arctan2 squared_difference", x, y),
        "power": wo.power(y, x),
        "clip": wo.clip(x, -1.0, 2.0),
    }


def _logic(x: Any, y: Any, p: Any, q: Any) -> Results:
    return {
        **_each("equal not_equal less less_equal greater greater_equal", x, y),
        **_each("logical_and logical_or bitwise_and bitwise_or bitwise_xor", p, q),
        **_each("logical_not invert", q),
        "isnan": wo.isnan(wo.where(q, np.nan, x)),
        "where": wo.where(q, x, y),
    }


def _dtypes(picture: Any, x: Any) -> Results:
    levels = wo.astype(x * 64, np.int32)
    return {
        "conv2d, float16": wo.conv2d(picture, _filters(np.full((3, 3), 1 / 9)).astype(np.float16), padding=1),
        "matmul, float16": x @ x.T,
        "softmax, float16": wo.softmax(x),
        "astype, uint8": wo.astype(picture * 128, np.uint8),
        "mod, int32": levels % 24,
        "sum, int32": levels.sum(axis=0),
    }
