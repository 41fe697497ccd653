"""Scaled dot-product attention."""

from typing import Any, get_args

from wgpuops.ops.arguments import broadcast_shapes, flag, float_dtype, one_of, real
from wgpuops.ops.arrays import Array
from wgpuops.ops.creation import full
from wgpuops.ops.dispatch import ArrayLike, Operand, apply, operand, optional
from wgpuops.ops.dtypes import BOOL, INT64
from wgpuops.ops.expression import Scalar, Sink, Term
from wgpuops.ops.lowering.attend import attend
from wgpuops.ops.lowering.attend_few import Appended, attend_few, few_operands
from wgpuops.ops.lowering.attention_masks import Causal, Masks, ZeroRows
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.elementwise import compute
from wgpuops.ops.node import Op
from wgpuops.ops.positions import below
from wgpuops.ops.view import Shape, View, dense
from wgpuops.sizes import Integer

_OP = "scaled_dot_product_attention"


def _check(
    query: View,
    key: View,
    value: View,
    mask: View | None,
    keep: View | None,
    fill: View | None,
    lengths: View | None,
    is_causal: Causal,
    scale: float | None,
    enable_gqa: bool,
    zero_rows: ZeroRows,
) -> View:
    def shapes() -> str:
        return f"{query.shape}, {key.shape} and {value.shape}"

    ndim = min(query.ndim, key.ndim, value.ndim)
    if ndim < 2 or not 0 < query.shape[-1] == key.shape[-1] or key.shape[-2] != value.shape[-2]:
        raise ValueError(
            f"{_OP}: query, key and value must have shapes (..., L, D), (..., S, D) and (..., S, E) with D above zero, "
            f"got {shapes()}"
        )
    leading = [each.shape[:-2] for each in (query, key, value)]
    if enable_gqa:
        if ndim < 3 or not 0 < key.shape[-3] == value.shape[-3] or query.shape[-3] % key.shape[-3]:
            raise ValueError(
                f"{_OP}: enable_gqa needs as many key heads as value heads (axis -3), and a multiple of that for "
                f"the query; got {shapes()}"
            )
        leading = [(*each[:-1], query.shape[-3]) for each in leading]
    try:
        batch = broadcast_shapes(_OP, *leading)
    except ValueError:
        raise ValueError(f"{_OP}: the leading axes of shapes {shapes()} do not broadcast") from None
    scores = (*batch, query.shape[-2], key.shape[-2])
    _check_mask("attn_mask", mask, scores, ("bool", "float") if keep is None else ("float",))
    _check_mask("keep", keep, scores, ("bool",))
    _check_mask("fill", fill, scores, ("float",))
    if lengths is not None and broadcast_shapes(_OP, lengths.shape, batch) != batch:
        raise ValueError(f"{_OP}: key_lengths of shape {lengths.shape} does not broadcast to the leading axes {batch}")
    # Laid out like the query, heads that were split by a view can be merged by one.
    alike = query.ndim - 2 == len(batch) and query.shape[:-2] == batch and query.order[-1] == query.ndim - 1
    shape = (*batch, query.shape[-2], value.shape[-1])
    return dense(shape, float_dtype(_OP, query, key, value), query.order if alike else None)


def _check_mask(name: str, mask: View | None, scores: Shape, kinds: tuple[str, ...]) -> None:
    if mask is None:
        return
    if not mask.dtype.name.startswith(kinds):
        raise TypeError(f"{_OP}: {name} must be {' or '.join(kinds)}, got {mask.dtype}")
    if broadcast_shapes(_OP, mask.shape, scores) != scores:
        raise ValueError(f"{_OP}: {name} of shape {mask.shape} does not broadcast to the scores' {scores}")


def _lower(
    builder: Builder,
    sink: Sink,
    query: View,
    key: View,
    value: View,
    mask: View | None,
    keep: View | None,
    fill: View | None,
    lengths: View | None,
    is_causal: Causal,
    scale: float | None,
    enable_gqa: bool,
    zero_rows: ZeroRows,
    computed: tuple[Term, Appended | None] | None = None,
) -> None:
    """A plan may give one query as a term that is `computed` in the kernel, and with it a write into the cache."""
    keys = key.shape[-2]
    if not keys:
        compute(builder, sink, Scalar.of(0.0))
        return
    query = query.broadcast_to((*sink.view.shape[:-1], query.shape[-1]))
    given = (None, mask, None) if mask and mask.dtype == BOOL else (mask, keep, keep and fill)
    counts = lengths and lengths.insert(lengths.ndim).insert(lengths.ndim)
    masks = [each and each.broadcast_to((*sink.view.shape[:-1], keys)) for each in (*given, counts)]
    if enable_gqa:
        heads, axis = key.shape[-3], query.ndim - 3
        sink = sink.rearrange(lambda view: view.unflatten(axis, heads))
        query, masks = query.unflatten(axis, heads), [each and each.unflatten(axis, heads) for each in masks]
        key, value = (each.insert(each.ndim - 2) for each in (key, value))
    key, value = (each.broadcast_to((*query.shape[:-2], *each.shape[-2:])) for each in (key, value))
    scale = query.shape[-1] ** -0.5 if scale is None else scale
    settings: dict[str, Any] = {"causal": is_causal, "scale": scale, "zero_rows": zero_rows}
    if computed:
        operands = few_operands(sink, computed[0], key, value, Masks(*masks))
        attend_few(builder, operands, computed[1], queries=1, **settings)
    else:
        attend(builder, sink, query, key, value, Masks(*masks), **settings)


ATTENTION = Op(_OP, _check, _lower)


def scaled_dot_product_attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    attn_mask: ArrayLike | None = None,
    *,
    is_causal: Causal = False,
    scale: float | None = None,
    enable_gqa: bool = False,
    key_lengths: ArrayLike | None = None,
) -> Array:
    """`softmax(query @ key.T * scale + attn_mask) @ value`, in bounded memory however long the sequences are.

    A bool mask is True where a query may attend. A query that may attend to nothing gives zeros. `scale` defaults to
    1 / sqrt(D). With `enable_gqa`, runs of query heads share one key and value head.

    For a cache, `key_lengths` says how many keys are valid, and broadcasts to the axes before the last two.
    `is_causal="end"` lines the last query up with the last valid key.
    """
    settings: dict[str, Any] = {"is_causal": is_causal, "scale": scale, "enable_gqa": enable_gqa}
    return masked_attention(query, key, value, attn_mask, key_lengths=key_lengths, zero_rows="masked", **settings)


def _checked_lengths(lengths: ArrayLike, keys: int) -> Operand:
    is_symbol = type(lengths) is Integer
    counts = full((), lengths, INT64) if is_symbol else operand(_OP, lengths)
    if counts.dtype.kind not in "iu":
        raise TypeError(f"{_OP}: key_lengths must be integers, got {counts.dtype}")
    return below(_OP, counts, keys + 1, "key length")


def _checked_causal(is_causal: Any) -> Causal:
    if not isinstance(is_causal, str):
        return flag(_OP, "is_causal", is_causal)
    if is_causal != "end":
        raise TypeError(f"{_OP}: is_causal must be True or False, or 'end', got {is_causal!r}")
    return "end"


def masked_attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    keep: ArrayLike | None = None,
    fill: ArrayLike | None = None,
    is_causal: Causal = False,
    scale: float | None = None,
    enable_gqa: bool = False,
    key_lengths: ArrayLike | None = None,
    zero_rows: ZeroRows = "none",
) -> Array:
    """Exactly `softmax(where(keep, query @ key.T * scale + bias, fill)) @ value`, for models that spell that out.

    `fill` defaults to -inf. `zero_rows` names the rows that give zeros though their softmax is NaN: "none", those that
    are "masked" wholly by -inf, or every "nan" row.
    """
    arrays = [operand(_OP, each) for each in (query, key, value)]
    return apply(
        ATTENTION,
        *arrays,
        *(optional(_OP, each) for each in (bias, keep, fill)),
        None if key_lengths is None or arrays[1].ndim < 2 else _checked_lengths(key_lengths, arrays[1].shape[-2]),
        is_causal=_checked_causal(is_causal),
        scale=None if scale is None else real(_OP, "scale", scale),
        enable_gqa=flag(_OP, "enable_gqa", enable_gqa),
        zero_rows=one_of(_OP, "zero_rows", zero_rows, get_args(ZeroRows)),
    )
