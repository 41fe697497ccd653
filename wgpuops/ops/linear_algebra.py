"""Matrix products."""

from wgpuops.ops.arguments import broadcast_shapes, expect_shape, float_dtype
from wgpuops.ops.arrays import Array
from wgpuops.ops.dispatch import ArrayLike, apply, operand, optional
from wgpuops.ops.dtypes import BOOL, FLOAT32, computed_in, promote
from wgpuops.ops.expression import RESULT, Result, Scalar, Sink, cast, plus
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.elementwise import compute, dense_copy
from wgpuops.ops.lowering.gemm import multiply
from wgpuops.ops.node import Op
from wgpuops.ops.quantized import Quantized, quantized_linear
from wgpuops.ops.view import View, dense


def _check_matmul(a: View, b: View) -> View:
    if not a.ndim or not b.ndim or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise ValueError(f"matmul: the columns of shape {a.shape} must match the rows of shape {b.shape}")
    if BOOL in (a.dtype, b.dtype):
        raise TypeError(f"matmul: expected numbers, got {a.dtype} and {b.dtype}")
    try:
        batch = broadcast_shapes("matmul", a.shape[:-2], b.shape[:-2])
    except ValueError:
        raise ValueError(f"matmul: the leading axes of shapes {a.shape} and {b.shape} do not broadcast") from None
    return dense((*batch, *a.shape[-2:-1], *(b.shape[-1:] if b.ndim > 1 else ())), promote("matmul", a.dtype, b.dtype))


def _lower_matmul(builder: Builder, sink: Sink, a: View, b: View) -> None:
    dtype = promote("matmul", a.dtype, b.dtype)
    summed_in = FLOAT32 if dtype.kind == "f" else computed_in(dtype)
    if summed_in != dtype and dtype.kind != "f":
        sink = sink.after(cast(Result(summed_in), dtype))
    if not a.shape[-1]:
        compute(builder, sink, Scalar.of(0, summed_in))
        return
    a, b = (
        each if each.dtype.kind == "f" or each.dtype == summed_in else dense_copy(builder, each, dtype=summed_in)
        for each in (a, b)
    )
    if b.ndim == 1:
        b, sink = b.insert(1), sink.rearrange(lambda view: view.insert(view.ndim))
    if a.ndim == 1:
        a, sink = a.insert(0), sink.rearrange(lambda view: view.insert(view.ndim - 1))
    batch = sink.view.shape[:-2]
    multiply(builder, sink, a.broadcast_to((*batch, *a.shape[-2:])), b.broadcast_to((*batch, *b.shape[-2:])))


def _check_linear(x: View, weight: View, bias: View | None) -> View:
    if weight.ndim != 2 or x.shape[-1:] != weight.shape[1:]:
        raise ValueError(
            f"linear: weight must have shape (outputs, inputs) for an input of shape (..., inputs), "
            f"got {weight.shape} and {x.shape}"
        )
    expect_shape("linear", "bias", bias, weight.shape[:1])
    return dense((*x.shape[:-1], weight.shape[0]), float_dtype("linear", x, weight, bias))


def _lower_linear(builder: Builder, sink: Sink, x: View, weight: View, bias: View | None) -> None:
    _lower_matmul(builder, sink.after(plus(RESULT, bias and bias.broadcast_to(sink.view.shape))), x, weight.swap(0, 1))


MATMUL = Op("matmul", _check_matmul, _lower_matmul)
LINEAR = Op("linear", _check_linear, _lower_linear)


def matmul(a: ArrayLike, b: ArrayLike) -> Array:
    """The matrix product over the last two axes; leading axes broadcast. Transposed operands are not copied."""
    return apply(MATMUL, operand("matmul", a), operand("matmul", b))


def linear(input: ArrayLike, weight: ArrayLike, bias: ArrayLike | None = None) -> Array:
    """`input @ weight.T + bias`. The weight may be a `Quantized`."""
    if isinstance(weight, Quantized):
        return quantized_linear(operand("linear", input), weight, optional("linear", bias))
    return apply(LINEAR, operand("linear", input), operand("linear", weight), optional("linear", bias))
