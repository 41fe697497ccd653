"""Scaled dot-product attention."""

from wgpuops.ops.arguments import broadcast_shapes, flag, float_dtype, real
from wgpuops.ops.arrays import Array
from wgpuops.ops.dispatch import ArrayLike, apply, operand, optional
from wgpuops.ops.expression import Scalar, Sink
from wgpuops.ops.lowering.attend import attend
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.elementwise import compute
from wgpuops.ops.node import Op
from wgpuops.ops.view import View, dense

_OP = "scaled_dot_product_attention"


def _check(
    query: View, key: View, value: View, mask: View | None, is_causal: bool, scale: float | None, enable_gqa: bool
) -> View:
    shapes = f"{query.shape}, {key.shape} and {value.shape}"
    ndim = min(query.ndim, key.ndim, value.ndim)
    if ndim < 2 or not 0 < query.shape[-1] == key.shape[-1] or key.shape[-2] != value.shape[-2]:
        raise ValueError(
            f"{_OP}: query, key and value must have shapes (..., L, D), (..., S, D) and (..., S, E) with D above zero, "
            f"got {shapes}"
        )
    leading = [each.shape[:-2] for each in (query, key, value)]
    if enable_gqa:
        if ndim < 3 or not 0 < key.shape[-3] == value.shape[-3] or query.shape[-3] % key.shape[-3]:
            raise ValueError(
                f"{_OP}: enable_gqa needs as many key heads as value heads (axis -3), and a multiple of that for "
                f"the query; got {shapes}"
            )
        leading = [(*each[:-1], query.shape[-3]) for each in leading]
    try:
        batch = broadcast_shapes(_OP, *leading)
    except ValueError:
        raise ValueError(f"{_OP}: the leading axes of shapes {shapes} do not broadcast") from None
    if mask is not None:
        scores = (*batch, query.shape[-2], key.shape[-2])
        if mask.dtype.kind not in "bf":
            raise TypeError(f"{_OP}: attn_mask must be bool or float, got {mask.dtype}")
        if broadcast_shapes(_OP, mask.shape, scores) != scores:
            raise ValueError(f"{_OP}: attn_mask of shape {mask.shape} does not broadcast to the scores' {scores}")
    # Laid out like the query, heads that were split by a view can be merged by one.
    alike = query.shape[:-2] == batch and query.order[-1] == query.ndim - 1
    shape = (*batch, query.shape[-2], value.shape[-1])
    return dense(shape, float_dtype(_OP, query, key, value), query.order if alike else None)


def _lower(
    builder: Builder,
    sink: Sink,
    query: View,
    key: View,
    value: View,
    mask: View | None,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool,
) -> None:
    keys = key.shape[-2]
    if not keys:
        compute(builder, sink, Scalar.of(0.0))
        return
    query = query.broadcast_to((*sink.view.shape[:-1], query.shape[-1]))
    mask = mask and mask.broadcast_to((*sink.view.shape[:-1], keys))
    if enable_gqa:
        heads, axis = key.shape[-3], query.ndim - 3
        sink = sink.rearrange(lambda view: view.unflatten(axis, heads))
        query, mask = query.unflatten(axis, heads), mask and mask.unflatten(axis, heads)
        key, value = (each.insert(each.ndim - 2) for each in (key, value))
    key, value = (each.broadcast_to((*query.shape[:-2], *each.shape[-2:])) for each in (key, value))
    attend(builder, sink, query, key, value, mask, is_causal, query.shape[-1] ** -0.5 if scale is None else scale)


ATTENTION = Op(_OP, _check, _lower)


def scaled_dot_product_attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    attn_mask: ArrayLike | None = None,
    *,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Array:
    """`softmax(query @ key.T * scale + attn_mask) @ value`, in bounded memory however long the sequences are.

    A bool mask is True where a query may attend. A query that may attend to nothing gives zeros. `scale` defaults to
    1 / sqrt(D). With `enable_gqa`, runs of query heads share one key and value head.
    """
    return apply(
        ATTENTION,
        operand(_OP, query),
        operand(_OP, key),
        operand(_OP, value),
        optional(_OP, attn_mask),
        is_causal=flag(_OP, "is_causal", is_causal),
        scale=None if scale is None else real(_OP, "scale", scale),
        enable_gqa=flag(_OP, "enable_gqa", enable_gqa),
    )
