"""The array API standard's names for ops that have NumPy's here, and its functions of complex numbers on real ones."""

from wgpuops.ops import pointwise
from wgpuops.ops.arrays import Array
from wgpuops.ops.creation import zeros_like
from wgpuops.ops.dispatch import ArrayLike
from wgpuops.ops.gathering import concatenate
from wgpuops.ops.shaping import transpose

__all__ = [
    "acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "bitwise_invert", "bitwise_left_shift",
    "bitwise_right_shift", "concat", "conj", "imag", "permute_dims", "pow", "real", "remainder",
]  # fmt: skip

acos, asin, atan, atan2 = pointwise.arccos, pointwise.arcsin, pointwise.arctan, pointwise.arctan2
acosh, asinh, atanh = pointwise.arccosh, pointwise.arcsinh, pointwise.arctanh
bitwise_invert, bitwise_left_shift, bitwise_right_shift = pointwise.invert, pointwise.left_shift, pointwise.right_shift
pow, remainder = pointwise.power, pointwise.mod
concat, permute_dims = concatenate, transpose
conj = real = pointwise.positive


def imag(x: ArrayLike) -> Array:
    """Zeros, since every array is real."""
    return zeros_like(x)
