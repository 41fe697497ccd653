"""Variances, norms, running totals, differences and closeness."""

import math
from functools import partial
from typing import Any

from numpy.typing import DTypeLike

from wgpuops.ops import reductions
from wgpuops.ops.arguments import axis_index, axis_indices, flag, float_dtype, integer, integers, real
from wgpuops.ops.arranging import sliced
from wgpuops.ops.arrays import Array
from wgpuops.ops.creation import as_array, astype, copy
from wgpuops.ops.dispatch import ArrayLike, apply, operand
from wgpuops.ops.dtypes import BOOL, FLOAT32, INT64, UINT64, DType, device_dtype, float_result, promote
from wgpuops.ops.expression import RESULT, Expr, Scalar, Sink, Term, cast
from wgpuops.ops.gathering import concatenate
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.elementwise import compute, elementwise_op
from wgpuops.ops.lowering.reduce import Reduction, reduce
from wgpuops.ops.lowering.rows import normalize_rows
from wgpuops.ops.node import Op
from wgpuops.ops.padding import pad
from wgpuops.ops.pointwise import divide, maximum, multiply
from wgpuops.ops.pointwise_rules import mixed_operands, result_view, spread
from wgpuops.ops.reductions import Axes, axes_given, reduced_axes, reduced_view, without_kept_axes
from wgpuops.ops.scans import cumprod, cumsum
from wgpuops.ops.shaping import broadcast_to
from wgpuops.ops.view import Shape, View, dense
from wgpuops.ops.wrappers import axis_or_dim, composed


def _difference(x: Term, y: Term) -> Term:
    """x - y in float32. Integers are subtracted first, since their floats may lack the digits in which they differ."""
    if x.dtype.kind == "f":
        # A driver that sees one value on both sides gives 0, even for a NaN.
        return Expr("{0} - hidden({1}, {2})", (x, y, Scalar.of(0.0)), FLOAT32)
    wide, less = (UINT64, "ulong_less") if x.dtype == UINT64 else (INT64, "long_less")
    return Expr(f"long_gap({{0}}, {{1}}, {less}({{0}}, {{1}}))", (cast(x, wide), cast(y, wide)), FLOAT32)


def _check_spread(name: str, x: View, axis: Axes, keepdims: bool, correction: float) -> View:
    return reduced_view(name, x, axis, keepdims, float_result(x.dtype))


def _lower_spread(
    name: str, builder: Builder, sink: Sink, x: View, axis: Axes, keepdims: bool, correction: float
) -> None:
    axes = reduced_axes(name, x, axis)
    sink, count = without_kept_axes(sink, axes, keepdims), math.prod(x.shape[each] for each in axes)
    if not count or count <= correction:
        compute(builder, sink, Scalar.of(math.nan))
        return
    # Measuring from the first element removes a large mean before anything is rounded.
    first = x._replace(strides=tuple(0 if each in axes else stride for each, stride in enumerate(x.strides)))
    # The squares of 64-bit integers may add up to more than float32 holds, where their mean does not.
    unit = 2.0**17 if x.dtype.itemsize == 8 else 1.0
    numbers = (RESULT, Scalar.of(count), Scalar.of(correction), Scalar.of(unit**2))
    variance = Expr("refined_quotient({0}, {1} - {2}) * {3}", numbers, FLOAT32)
    result = Expr("square_root({0})", (variance,), FLOAT32) if name == "std" else variance
    shifted = Expr("hidden({0}, {1}) * {2}", (_difference(x, first), Scalar.of(0.0), Scalar.of(1 / unit)), FLOAT32)
    reduce(builder, None, shifted, axes, "moments", sink.after(result))


VAR, STD = (Op(name, partial(_check_spread, name), partial(_lower_spread, name)) for name in ("var", "std"))


def _spread(op: Op, x: ArrayLike, axis: Axes, keepdims: bool, correction: float, ddof: float | None) -> Array:
    lost = real(op.name, "correction", correction)
    if ddof is not None and lost:
        raise TypeError(f"{op.name}: give correction or ddof, not both")
    lost = lost if ddof is None else real(op.name, "ddof", ddof)
    axes, keeps = axes_given(op.name, axis), flag(op.name, "keepdims", keepdims)
    return apply(op, operand(op.name, x), axis=axes, keepdims=keeps, correction=lost)


@axis_or_dim
def var(
    x: ArrayLike, axis: Axes = None, keepdims: bool = False, *, correction: float = 0, ddof: float | None = None
) -> Array:
    """The variance. It divides by the count less `correction`, or `ddof`: 0 as in NumPy, where PyTorch has 1."""
    return _spread(VAR, x, axis, keepdims, correction, ddof)


@axis_or_dim
def std(
    x: ArrayLike, axis: Axes = None, keepdims: bool = False, *, correction: float = 0, ddof: float | None = None
) -> Array:
    """The square root of `var`."""
    return _spread(STD, x, axis, keepdims, correction, ddof)


def _check_norm(x: View, axis: Axes, keepdims: bool, order: float, dtype: DType) -> View:
    if order == -math.inf and any(x.shape[each] == 0 for each in reduced_axes("norm", x, axis)):
        raise ValueError(f"norm: an empty axis of shape {x.shape} has no least magnitude")
    return reduced_view("norm", x, axis, keepdims, dtype)


# For each order: what is taken of each element, how those are reduced, and what is made of that.
_NORMS: dict[float, tuple[str, Reduction, str]] = {
    0: ("f32(is_nonzero({0}))", "sum", "{0}"),
    1: ("abs({0})", "sum", "{0}"),
    2: ("{0} * {0}", "sum", "square_root({0})"),
    math.inf: ("abs({0})", "max", "{0}"),
    -math.inf: ("abs({0})", "min", "{0}"),
}
_ANY_NORM: tuple[str, Reduction, str] = ("float_power(abs({0}), {1})", "sum", "float_power({0}, 1.0 / {1})")


def _lower_norm(builder: Builder, sink: Sink, x: View, axis: Axes, keepdims: bool, order: float, dtype: DType) -> None:
    axes, (each, how, last) = reduced_axes("norm", x, axis), _NORMS.get(order, _ANY_NORM)
    sink = without_kept_axes(sink, axes, keepdims).after(Expr(last, (RESULT, Scalar.of(order)), FLOAT32))
    if x.size:
        reduce(builder, sink, Expr(each, (cast(x, FLOAT32), Scalar.of(order)), FLOAT32), axes, how)
    else:
        compute(builder, sink, Scalar.of(0.0))


VECTOR_NORM = Op("vector_norm", _check_norm, _lower_norm)


def _vector_norm(x: Any, axis: Axes, keepdims: bool, order: float, dtype: DType | None = None) -> Array:
    if math.isnan(order):
        raise ValueError("norm: the order must be a number, got nan")
    norm_of = partial(apply, VECTOR_NORM, axis=axis, keepdims=keepdims, dtype=dtype or float_result(x.dtype))
    fits = order in (0, 1, math.inf, -math.inf) or (order == 2 and x.dtype.itemsize < 8)
    if fits or x.dtype.kind not in "iu" or not x.size:
        return norm_of(x, order=order)
    # NumPy takes integers' powers in float64, whose range float32 lacks. So they are scaled to fit.
    if order == 2:
        return norm_of(multiply(x, 2.0**-20), order=order) * 2.0**20
    unit = maximum(norm_of(x, order=math.copysign(math.inf, order), keepdims=True), 1.0)
    scaled = norm_of(divide(x, unit), order=order)
    return scaled * unit.reshape(scaled.shape)


@composed
def vector_norm(x: ArrayLike, axis: Axes = None, keepdims: bool = False, ord: float = 2) -> Array:
    """The `ord`-norm of the elements along any axes, taken as one vector."""
    op = "vector_norm"
    return _vector_norm(operand(op, x), axes_given(op, axis), flag(op, "keepdims", keepdims), real(op, "ord", ord))


@composed
def norm(x: ArrayLike, ord: float | str | None = None, axis: Axes = None, keepdims: bool = False) -> Array:
    """`np.linalg.norm`: of vectors along one axis, or of matrices along two, for orders without singular values."""
    op = "norm"
    source, keeps = operand(op, x), flag(op, "keepdims", keepdims)
    axes = tuple(range(source.ndim)) if axis is None else axis_indices(op, integers(op, "axis", axis), source.shape)
    if ord is None or (isinstance(ord, str) and ord == "fro" and len(axes) == 2):
        return _vector_norm(source, axes, keeps, 2.0)
    order = real(op, "ord", ord)
    if len(axes) == 1:
        return _vector_norm(source, axes, keeps, order)
    if len(axes) != 2 or abs(order) not in (1, math.inf):
        raise ValueError(f"{op}: ord={ord} needs one axis, or two if it is 'fro', ±1 or ±inf; got axes {axes}")
    sums = _vector_norm(source, (axes[abs(order) != 1],), True, 1.0, FLOAT32)
    return _vector_norm(sums, axes, keeps, math.copysign(math.inf, order), float_result(source.dtype))


def _check_normalize(x: View, p: float, dim: Axes, eps: float) -> View:
    reduced_axes("normalize", x, dim)
    return dense(x.shape, x.dtype, x.order)


def _lower_normalize(builder: Builder, sink: Sink, x: View, p: float, dim: Axes, eps: float) -> None:
    normalize_rows(builder, sink, x, reduced_axes("normalize", x, dim), "unit_length", eps)


NORMALIZE = Op("normalize", _check_normalize, _lower_normalize)


@composed
def normalize(input: ArrayLike, p: float = 2.0, dim: Any = 1, eps: float = 1e-12) -> Array:
    """Each vector along `dim` over its p-norm, or over `eps` if that is greater."""
    op = "normalize"
    order, axes, least = real(op, "p", p), axes_given(op, dim), real(op, "eps", eps)
    x = as_array(op, input)
    dtype = float_dtype(op, x._view)
    if order == 2:
        return apply(NORMALIZE, x, p=order, dim=axes, eps=least)
    result = x / maximum(_vector_norm(x, axes, True, order, FLOAT32), least)
    return astype(result, dtype, copy=False)


def _running(op: str, x: ArrayLike, axis: int | None, dtype: DTypeLike | None, include_initial: bool) -> Array:
    source, is_sum = as_array(op, x), op == "cumulative_sum"
    if axis is None and source.ndim > 1:
        raise ValueError(f"{op}: an array of shape {source.shape} needs an axis")
    source = source if source.ndim else source[None]
    along = axis_index(op, 0 if axis is None else integer(op, "axis", axis), source.shape)
    wanted = None if dtype is None else device_dtype(op, dtype)
    result = (cumsum if is_sum else cumprod)(source if wanted is None else astype(source, wanted, copy=False), along)
    result = result if wanted is None else astype(result, wanted, copy=False)
    if flag(op, "include_initial", include_initial):
        return pad(result, (0, 0) * (source.ndim - 1 - along) + (1, 0), value=0 if is_sum else 1)
    return result


@composed
def cumulative_sum(
    x: ArrayLike, axis: int | None = None, dtype: DTypeLike | None = None, include_initial: bool = False
) -> Array:
    """`cumsum`, in `dtype` if that is given, and led by a 0 with `include_initial`."""
    return _running("cumulative_sum", x, axis, dtype, include_initial)


@composed
def cumulative_prod(
    x: ArrayLike, axis: int | None = None, dtype: DTypeLike | None = None, include_initial: bool = False
) -> Array:
    """`cumprod`, in `dtype` if that is given, and led by a 1 with `include_initial`."""
    return _running("cumulative_prod", x, axis, dtype, include_initial)


@composed
def diff(
    x: ArrayLike, n: int = 1, axis: int = -1, prepend: ArrayLike | None = None, append: ArrayLike | None = None
) -> Array:
    """Each element less the one before it along `axis`, `n` times over, once the ends given have been joined on."""
    op, result = "diff", as_array("diff", x)
    times, along = integer(op, "n", n, 0), axis_index(op, integer(op, "axis", axis), result.shape)
    if not times:
        return copy(result)
    if prepend is not None or append is not None:
        edge = (*result.shape[:along], 1, *result.shape[along + 1 :])
        parts = [operand(op, each) for each in (prepend, result, append) if each is not None]
        result = concatenate([each if each.ndim else broadcast_to(each, edge) for each in parts], along)
    for _ in range(times):
        earlier, later = sliced(result, along, None, -1), sliced(result, along, 1, None)
        result = later != earlier if result.dtype == BOOL else later - earlier
        if not result.shape[along]:
            break
    return result


def _check_close(a: View | Scalar, b: View | Scalar, rtol: float, atol: float, equal_nan: bool) -> View:
    promote("isclose", a.dtype, b.dtype)
    return result_view("isclose", BOOL, a, b)


def _close(shape: Shape, a: View | Scalar, b: View | Scalar, rtol: float, atol: float, equal_nan: bool) -> Term:
    x, y = (spread(each, shape, promote("isclose", a.dtype, b.dtype)) for each in (a, b))
    numbers = (_difference(x, y), cast(y, FLOAT32), Scalar.of(rtol), Scalar.of(atol))
    near = Expr("is_at_most(abs({0}), {3} + {2} * abs({1}))", numbers, BOOL)
    if x.dtype.kind != "f":
        return near
    both_nan = " | (is_nan({0}) & is_nan({1}))" if equal_nan else ""
    return Expr("(is_finite({0}) & is_finite({1}) & {2}) | is_equal({0}, {1})" + both_nan, (x, y, near), BOOL)


ISCLOSE = elementwise_op("isclose", _check_close, _close)


def isclose(a: ArrayLike, b: ArrayLike, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False) -> Array:
    """Whether `|a - b| <= atol + rtol * |b|`, or the two are the same infinity."""
    op = "isclose"
    limits = {"rtol": real(op, "rtol", rtol), "atol": real(op, "atol", atol)}
    return apply(ISCLOSE, *mixed_operands(op, (a, b)), **limits, equal_nan=flag(op, "equal_nan", equal_nan))


@composed
def allclose(a: ArrayLike, b: ArrayLike, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False) -> Array:
    """Whether `isclose` holds everywhere, as a 0-d array."""
    return reductions.all(isclose(a, b, rtol, atol, equal_nan))
