"""The PyTorch operators that its exporter gets wrong. `from_torch` has it write each as one node, which runs here."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from wgpuops import ops
from wgpuops.onnx.operators import elementwise
from wgpuops.onnx.operators.registry import Static, Value, operator, precise
from wgpuops.ops import Array

DOMAIN, NAME, FLOOR_DIVIDE = "wgpuops", "Aten", "FloorDivide"
ATTENTION = "scaled_dot_product_attention.default"


def _attention(
    query: Array,
    key: Array,
    value: Array,
    attn_mask: Array | None = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Array:
    if dropout_p:
        raise ValueError(f"attention with dropout_p={dropout_p} is for training")
    # A pattern may have taken away the repeats of shared heads.
    is_grouped = enable_gqa or (query.ndim == key.ndim == 4 and query.shape[1] > key.shape[1] == value.shape[1])
    return ops.scaled_dot_product_attention(
        query, key, value, attn_mask, is_causal=is_causal, scale=scale, enable_gqa=is_grouped
    )


def _average(pool: Callable[..., Array], x: Array, kernel_size: Any, stride: Any = None, *rest: Any) -> Array:
    settings = (kernel_size, stride or None, *rest)
    return pool(x, *(each[0] if isinstance(each, list) and len(each) == 1 else each for each in settings))


def _resized(mode: str, x: Array, size: Any, *rest: Any, antialias: bool = False) -> Array:
    if x.dtype == np.uint8 and not mode.startswith("nearest"):
        return ops.clip(ops.round(_resized(mode, precise(x), size, *rest, antialias=antialias)), 0, 255).astype(x.dtype)
    *corners, factors = rest
    settings: dict[str, Any] = {"mode": mode, "align_corners": corners[0] if corners else None, "antialias": antialias}
    if x.ndim == 4:
        return ops.interpolate(x, size, factors, **settings)
    return ops.interpolate(x[:, :, None], size and [1, *size], factors and [1, *factors], **settings)[:, :, 0]


def _log_cumsum_exp(x: Array, dim: int) -> Array:
    """By doubling, since no one shift keeps both early and late terms in range."""
    total, step = ops.moveaxis(precise(x), dim, 0), 1
    while step < total.shape[0]:
        total, step = ops.concatenate([total[:step], ops.logaddexp(total[step:], total[:-step])]), 2 * step
    return ops.moveaxis(total, 0, dim).astype(x.dtype)


def _divided(a: Any, b: Any, rounding_mode: str | None = None) -> Array:
    if rounding_mode is None:
        return ops.divide(a, b)
    if rounding_mode == "floor":
        return ops.floor_divide(a, b)
    # ONNX's division of integers truncates.
    return ops.trunc(ops.divide(a, b)) if ops.result_type(a, b).kind == "f" else elementwise.divide(ops, a, b)


def _sign(x: Array) -> Array:
    return x if x.dtype == np.bool_ else ops.where(ops.isnan(x), 0, ops.sign(x))


def _unless_nan(extreme: Callable[[Array, Array], Array], a: Array, b: Array) -> Array:
    return ops.where(ops.isnan(a), b, ops.where(ops.isnan(b), a, extreme(a, b)))


# By overload, a function that takes the operator's own arguments.
CORRECTED: dict[str, Callable[..., Array]] = {
    ATTENTION: _attention,
    **{f"{name}.default": getattr(ops, name) for name in ("atan2", "erfc", "expm1", "log1p", "logaddexp", "signbit")},
    **dict.fromkeys(("div.Tensor_mode", "div.Scalar_mode"), _divided),
    "floor_divide.default": ops.floor_divide,
    **{f"remainder.{overload}": ops.mod for overload in ("Tensor", "Scalar", "Scalar_Tensor")},
    "fmax.default": partial(_unless_nan, ops.maximum),
    "fmin.default": partial(_unless_nan, ops.minimum),
    "hypot.default": ops.hypot,
    "sign.default": _sign,
    "argsort.stable": lambda x, *, stable, dim=-1, descending=False: ops.argsort(x, dim, descending=descending),
    **{f"special_{name}.default": getattr(ops, name) for name in ("erfc", "expm1", "log1p")},
    **{f"adaptive_avg_pool{rank}d.default": getattr(ops, f"adaptive_avg_pool{rank}d") for rank in (1, 2, 3)},
    **{f"avg_pool{rank}d.default": partial(_average, getattr(ops, f"avg_pool{rank}d")) for rank in (1, 2, 3)},
    **{f"upsample_nearest{rank}d.vec": partial(_resized, "nearest") for rank in (1, 2)},
    **{f"_upsample_nearest_exact{rank}d.vec": partial(_resized, "nearest-exact") for rank in (1, 2)},
    **{f"upsample_{mode}2d.vec": partial(_resized, mode) for mode in ("bilinear", "bicubic")},
    **{f"_upsample_{mode}2d_aa.vec": partial(_resized, mode, antialias=True) for mode in ("bilinear", "bicubic")},
    "upsample_linear1d.vec": partial(_resized, "bilinear"),
    "log_sigmoid.default": lambda x: -ops.softplus(-x),
    "logcumsumexp.default": _log_cumsum_exp,
    "scatter_reduce.two": ops.scatter_reduce,
}


@operator(f"{DOMAIN}.{NAME}")
def aten(
    numbers: Static,
    first: Array,
    second: Array | None = None,
    third: Array | None = None,
    fourth: Array | None = None,
    *,
    overload: str,
    arguments: str,
) -> Array:
    """`arguments` is JSON of those by position and those by name, with places in the arrays or `numbers` as objects."""
    if overload not in CORRECTED:
        raise ValueError(f"{overload} is not supported")
    given = {"array": (first, second, third, fourth), "number": np.ravel(numbers).tolist()}

    def filled(found: dict[str, Any]) -> Any:
        return given[found["from"]][found["at"]] if "from" in found else found

    args, kwargs = json.loads(arguments, object_hook=filled)
    return CORRECTED[overload](*args, **kwargs)


@operator(f"{DOMAIN}.{FLOOR_DIVIDE}")
def floor_divide(xp: Any, a: Value, b: Value) -> Any:
    """Python's `//` on sizes, for which the exporter's `Div` would round a negative quotient up."""
    return xp.floor_divide(a, b)
