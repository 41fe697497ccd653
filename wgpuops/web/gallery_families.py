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
        Family("Lines and volumes", _lines_and_volumes, (picture, wave)),
        Family("Sampling and boxes", _sampling, (picture,)),
        Family("Statistics", _statistics, (matrix, picture)),
        Family("Sorting and searching", _sorting, (np.round(4 * wave),)),
        Family("Scattering and counting", _scattering, (wave,)),
        Family("Assembling", _assembling, (picture,)),
        Family("Ranges and random numbers", _generated, (np.array(7, np.int32),)),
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
        "einsum": wo.einsum("ij,ik->jk", x, x),
        "dot": wo.dot(x, x[0]),
        "tensordot": wo.tensordot(x, x.T, 1),
        "vecdot": wo.vecdot(x, x),
        "linear": wo.linear(x, weight, np.linspace(0, 1, 48, dtype=np.float32)),
        "linear, int8": wo.linear(x, wo.quantize(weight, bits=8)),
        "linear, int4": wo.linear(x[:1], wo.quantize(weight, bits=4)),
        "scaled_dot_product_attention": wo.scaled_dot_product_attention(heads, heads, heads),
        "scaled_dot_product_attention, causal": wo.scaled_dot_product_attention(heads, heads, heads, is_causal=True),
        "scaled_dot_product_attention, cached": wo.scaled_dot_product_attention(
            heads[..., :1, :], heads, heads, is_causal="end", key_lengths=20
        ),
        "rotary_embedding": wo.rotary_embedding(x, wo.cos(x[:, :16]), wo.sin(x[:, :16])),
        "take, int4": wo.take(wo.quantize(weight, bits=4), np.arange(0, 48, 2), 0),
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


def _lines_and_volumes(picture: Any, wave: Any) -> Results:
    signal, volume, tent = wave[None, None], picture[None], np.array([[[0.25, 0.5, 0.25]]], np.float32)
    return {
        **_each("conv1d conv_transpose1d", signal, tent, stride=2),
        **_each("max_pool1d avg_pool1d adaptive_avg_pool1d", signal, 8),
        "conv3d": wo.conv3d(volume, np.full((1, 1, 3, 3, 3), 1 / 27, np.float32), padding=1)[0],
        "conv_transpose3d": wo.conv_transpose3d(
            volume[..., ::4, ::4], np.ones((1, 1, 1, 2, 2), np.float32), stride=(1, 2, 2)
        )[0],
        **_each("max_pool3d avg_pool3d", picture, (1, 4, 4)),
        "adaptive_avg_pool3d": wo.adaptive_avg_pool3d(picture, (3, 6, 6)),
    }


def _sampling(x: Any) -> Results:
    down, across = np.mgrid[-1 : 1 : SIDE * 1j, -1 : 1 : SIDE * 1j]
    rippled = np.stack([across + 0.1 * np.sin(6 * down), down + 0.1 * np.sin(6 * across)], -1)[None].astype(np.float32)
    boxes = np.array([[0, 6, 4, 30, 28], [0, 8, 4, 31, 29], [0, 20, 20, 44, 44]], np.float32)
    return {
        "grid_sample": wo.grid_sample(x, rippled),
        "roi_align": wo.roi_align(x, boxes[:1], 12),
        "nms": wo.nms(boxes[:, 1:], x[0, 0, 0, :3], 0.5, size=3),
    }


def _statistics(x: Any, picture: Any) -> Results:
    return {
        **_each("argmin var std norm vector_norm", x, axis=0),
        **_each("all any count_nonzero", x > 0, axis=0),
        **_each("diff cumulative_sum", x, axis=1),
        **_each("cumprod cumulative_prod", 1 + x / 32, axis=1),
        **_each("isclose allclose", x, x[:1], atol=0.51),
        **_each("normalize instance_norm", picture),
        "group_norm": wo.group_norm(picture, 1),
    }


def _sorting(x: Any) -> Results:
    return {
        **_each("sort argsort", x),
        "topk": wo.topk(x, 16).values,
        "sample_logits": wo.sample_logits(x, 0.8, top_k=8, seed=1),
        **_each("searchsorted", np.array([3, 5, 8], np.float32), x),
        "isin": wo.isin(x, x[:4]),
        "nonzero": wo.nonzero(x > 7, size=20)[0],
        "flatnonzero": wo.flatnonzero(x < 4, size=12),
        "unique_values": wo.unique_values(x, size=9),
        **{name: getattr(wo, name)(x, size=9)[1] for name in ("unique_counts", "unique_inverse", "unique_all")},
    }


def _scattering(x: Any) -> Results:
    places, blank = np.arange(len(x)) // 4, wo.zeros(17)
    return {
        **_each("scatter scatter_add index_add", blank, 0, places, x),
        "scatter_reduce": wo.scatter_reduce(blank, 0, places, x, "amax"),
        "take_along_axis": wo.take_along_axis(x, places),
        "embedding": wo.embedding(places, x[:64].reshape(32, 2)),
        "bincount": wo.bincount(places, x),
        "histogram": wo.histogram(x, 8, (0, 3)).hist,
    }


def _assembling(x: Any) -> Results:
    small = x[..., ::3, ::3]
    return {
        "stack": wo.stack([x[:, 1], x[:, 2], x[:, 0]], 1),
        "tile": wo.tile(small, (3, 3)),
        "repeat": wo.repeat(small, 3, 3),
        "roll": wo.roll(x, 16, 3),
        **_each("tril triu", x),
        "pixel_unshuffle": wo.pixel_unshuffle(x, 2)[:, ::4],
        "pixel_shuffle": wo.pixel_shuffle(wo.repeat(small, 4, 1), 2),
    }


def _generated(seed: Any) -> Results:
    return {
        "arange": wo.arange(-32, 33),
        "linspace": wo.linspace(1, 0, 65),
        "eye": wo.eye(16, 24, 4),
        **_each("random_uniform random_normal", (32, 32), seed=seed),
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
        **_each("positive trunc", x),
        **_each("tan arcsin arccos arctanh erfinv", unit),
        **_each("sqrt rsqrt reciprocal log log2 log10 log1p", positive),
        "arccosh": wo.arccosh(positive + 1),
    }


def _arithmetic(x: Any, y: Any) -> Results:
    return {
        **_each("add subtract multiply divide floor_divide mod minimum maximum arctan2 squared_difference", x, y),
        **_each("hypot logaddexp copysign nextafter", x, y),
        "power": wo.power(y, x),
        "clip": wo.clip(x, -1.0, 2.0),
    }


def _logic(x: Any, y: Any, p: Any, q: Any) -> Results:
    return {
        **_each("equal not_equal less less_equal greater greater_equal", x, y),
        **_each("logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor", p, q),
        **_each("logical_not invert", q),
        "isnan": wo.isnan(wo.where(q, np.nan, x)),
        **_each("isinf isfinite signbit", wo.where(q, np.inf, x)),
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
        **_each("left_shift right_shift", levels, 2),
        "sum, int32": levels.sum(axis=0),
    }
