"""Matrix products and Einsum."""

from wgpuops import ops
from wgpuops.onnx.operators.registry import operator, precise, widened
from wgpuops.ops import Array, Quantized


def swap_last(x: Array) -> Array:
    return x.swapaxes(-1, -2) if x.ndim > 1 else x


@operator("MatMul")
def matmul(a: Array, b: Array) -> Array:
    return ops.matmul(a, b)


@operator("Gemm")
def gemm(a: Array, b: Array, c: Array | None = None, *, alpha: float, beta: float, transA: int, transB: int) -> Array:
    return affine(swap_last(a) if transA else a, b if transB else swap_last(b), c, alpha, beta)


def affine(x: Array, weight: Array | Quantized, addend: Array | None, alpha: float = 1, beta: float = 1) -> Array:
    """`alpha * x @ weight.T + beta * addend`, rounded to float16 only at the end."""
    addend = addend if beta else None
    if x.dtype.kind != "f":
        assert isinstance(weight, Array)
        product, (alpha, beta) = x @ weight.T, (int(each) if each == int(each) else each for each in (alpha, beta))
    elif alpha == 1 and (addend is None or (beta == 1 and addend.shape == weight.shape[:1])):
        return ops.linear(x, weight, addend)
    else:
        product = ops.linear(precise(x), weight)
    product = product if alpha == 1 else product * alpha
    if addend is None:
        return product
    return product + ops.broadcast_to(addend if beta == 1 else widened(addend) * beta, product.shape)


@operator("Einsum")
def einsum(*operands: Array, equation: str) -> Array:
    return ops.einsum(equation, *operands)
