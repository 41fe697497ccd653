"""Random numbers. Each depends only on the seed and its position, so every device and every export draws the same."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from wgpuops.ops.arguments import checked_shape, real
from wgpuops.ops.arrays import Array
from wgpuops.ops.creation import placed_on
from wgpuops.ops.dispatch import ArrayLike, apply
from wgpuops.ops.dtypes import FLOAT32, UINT64, DType, device_dtype
from wgpuops.ops.expression import Expr, Scalar, Sink, cast
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.count import POSITION, count
from wgpuops.ops.node import Op
from wgpuops.ops.pointwise_rules import array_or_scalar, spread
from wgpuops.ops.view import View, dense
from wgpuops.runtime import Device


def _distribution(name: str, formula: str) -> Op:
    """The formula is given the seed, the position, and then the op's other inputs."""

    def check(seed: View | Scalar, *numbers: Scalar, length: int, dtype: DType) -> View:
        if seed.dtype.kind not in "iu" or (isinstance(seed, View) and seed.ndim):
            shape = seed.shape if isinstance(seed, View) else ()
            raise TypeError(f"{name}: seed must be one integer, got {seed.dtype} of shape {shape}")
        return dense((length,), dtype)

    def lower(builder: Builder, sink: Sink, seed: View | Scalar, *numbers: Scalar, length: int, dtype: DType) -> None:
        key = spread(seed, sink.view.shape, UINT64)
        count(builder, sink, cast(Expr(formula, (key, POSITION, *numbers), FLOAT32), dtype))

    return Op(name, check, lower)


UNIFORM = _distribution("random_uniform", "min({2} + {3} * random_fraction({0}, u32({1})), {4})")
NORMAL = _distribution("random_normal", "{2} + {3} * random_normal({0}, u32({1}))")


def _float_dtype(op: str, dtype: DTypeLike | None) -> DType:
    if (found := device_dtype(op, FLOAT32 if dtype is None else dtype)).kind != "f":
        raise TypeError(f"{op}: dtype must be float32 or float16, got {found}")
    return found


def _draw(
    op: Op, shape: Any, seed: Any, numbers: tuple[float, ...], dtype: DType, device: Device | str | None
) -> Array:
    sizes = checked_shape(op.name, shape)
    key = array_or_scalar(op.name, np.uint64(seed % 2**64) if type(seed) is int else seed)
    with placed_on(device):
        return apply(op, key, *map(Scalar.of, numbers), length=math.prod(sizes), dtype=dtype).reshape(sizes)


def random_uniform(
    shape: Any,
    low: float = 0.0,
    high: float = 1.0,
    *,
    seed: ArrayLike,
    dtype: DTypeLike | None = None,
    device: Device | str | None = None,
) -> Array:
    """Numbers from `low` up to, but without, `high`. `seed` is an integer, or a 0-d array that holds one."""
    op = "random_uniform"
    least, end, kind = real(op, "low", low), real(op, "high", high), _float_dtype(op, dtype)
    if not (least <= end and max(-least, end, end - least) <= float(np.finfo(kind).max)):
        raise ValueError(f"{op}: low and high must be in order, and span a range that {kind} holds; got {low}, {high}")
    greatest = float(np.nextafter(kind.type(end), kind.type(least)))
    return _draw(UNIFORM, shape, seed, (least, end - least, greatest), kind, device)


def random_normal(
    shape: Any,
    mean: float = 0.0,
    std: float = 1.0,
    *,
    seed: ArrayLike,
    dtype: DTypeLike | None = None,
    device: Device | str | None = None,
) -> Array:
    """Normally distributed numbers. `seed` is an integer, or a 0-d array that holds one."""
    op = "random_normal"
    if not (deviation := real(op, "std", std)) >= 0:
        raise ValueError(f"{op}: std must not be negative, got {std}")
    return _draw(NORMAL, shape, seed, (real(op, "mean", mean), deviation), _float_dtype(op, dtype), device)
