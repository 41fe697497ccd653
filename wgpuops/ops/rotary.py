"""Rotary embedding: turning pairs of features by angles that depend on their position."""

import numpy as np

from wgpuops.ops.arguments import broadcast_shapes, flag, float_dtype
from wgpuops.ops.arranging import flip
from wgpuops.ops.arrays import Array
from wgpuops.ops.creation import as_array
from wgpuops.ops.dispatch import ArrayLike, apply
from wgpuops.ops.expression import Expr, Term
from wgpuops.ops.gathering import concatenate
from wgpuops.ops.lowering.elementwise import elementwise_op
from wgpuops.ops.view import Shape, View, dense
from wgpuops.ops.wrappers import composed

_OP = "rotary_embedding"
_SIGNS = np.array([-1, 1], np.float32)


def _check(x: View, *others: View) -> View:
    return dense(x.shape, x.dtype)


def _term(shape: Shape, x: View, *others: View) -> Term:
    return Expr("{0} * {2} + {1} * ({4} * {3})", tuple(each.broadcast_to(shape) for each in (x, *others)), x.dtype)


# With each pair along an axis of its own the turn is elementwise, and fuses like any other such op.
ROTATE = elementwise_op("rotate", _check, _term)


@composed
def rotary_embedding(x: ArrayLike, cos: ArrayLike, sin: ArrayLike, *, interleaved: bool = False) -> Array:
    """Turn pairs of x's last axis. `cos` and `sin` hold one angle for each pair, and broadcast to x's other axes.

    With n angles, feature i pairs with i + n, or with its neighbour if `interleaved`. Those past 2n pass through.
    """
    features, cosines, sines = (as_array(_OP, each) for each in (x, cos, sin))
    float_dtype(_OP, features._view, cosines._view, sines._view)
    if (
        not features.ndim
        or not cosines.ndim
        or cosines.shape != sines.shape
        or 2 * cosines.shape[-1] > features.shape[-1]
    ):
        raise ValueError(
            f"{_OP}: for x of shape (..., D), cos and sin must both have shape (..., n) with n at most D / 2; "
            f"got {features.shape}, {cosines.shape} and {sines.shape}"
        )
    leading, count = features.shape[:-1], cosines.shape[-1]
    if broadcast_shapes(_OP, cosines.shape[:-1], leading) != leading:
        raise ValueError(f"{_OP}: angles of shape {cosines.shape} do not broadcast to x of shape {features.shape}")
    if flag(_OP, "interleaved", interleaved):
        pairs = features[..., : 2 * count].reshape((*leading, count, 2))
        turned = apply(ROTATE, pairs, flip(pairs, -1), cosines[..., None], sines[..., None], _SIGNS)
    else:
        pairs = features[..., : 2 * count].reshape((*leading, 2, count))
        turned = apply(ROTATE, pairs, flip(pairs, -2), cosines[..., None, :], sines[..., None, :], _SIGNS[:, None])
    turned = turned.reshape((*leading, 2 * count))
    return turned if 2 * count == features.shape[-1] else concatenate([turned, features[..., 2 * count :]], -1)
