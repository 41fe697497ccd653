"""Checks that many ops share. Each error opens with the op's name and gives the rule and the values."""

import numbers
import sys
from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from wgpuops.ops.dtypes import DType, promote
from wgpuops.ops.view import Shape, View
from wgpuops.runtime.errors import OutOfRangeError
from wgpuops.sizes import Integer, Real, as_float, as_index, same

MAX_DIMENSIONS = 32


def integer(op: str, name: str, value: Any, least: int | None = None) -> int:
    try:
        if isinstance(value, bool):  # Nearly always a flag in the wrong position.
            raise TypeError
        result = value if type(value) is int else as_index(value)
    except TypeError:
        raise TypeError(f"{op}: {name} must be an integer, got {value!r}") from None
    if least is not None and result < least:
        raise ValueError(f"{op}: {name} must be at least {least}, got {result}")
    if not -(1 << 40) < result < 1 << 40:
        raise ValueError(f"{op}: {name} is too large, got {result}")
    return result


def is_several(value: Any) -> bool:
    return isinstance(value, (tuple, list, range)) or getattr(value, "ndim", 0) == 1


def integers(op: str, name: str, values: Any, least: int | None = None) -> tuple[int, ...]:
    """One integer or a sequence of them."""
    if is_several(values):
        return tuple([integer(op, name, value, least) for value in values])
    return (integer(op, name, values, least),)


def pair(op: str, name: str, value: Any, least: int = 1) -> tuple[int, int]:
    """One integer for both height and width, or one for each."""
    # The usual case, settled here, halves the host's time for a small convolution.
    if type(value) is int and least <= value < 1 << 30:
        return value, value
    values = integers(op, name, value, least)
    if len(values) not in (1, 2) or any(each >= 1 << 30 for each in values):
        raise ValueError(f"{op}: {name} must be one or two integers below 2**30, got {value!r}")
    return values[0], values[-1]


Padding = tuple[tuple[int, int], tuple[int, int]]


def padding_sides(op: str, padding: Any) -> Padding:
    """((top, bottom), (left, right)), from that form, from (height, width) or from one integer."""
    two = isinstance(padding, (tuple, list)) and len(padding) == 2
    rows, columns = padding if two else pair(op, "padding", padding, 0)
    return pair(op, "padding", rows, 0), pair(op, "padding", columns, 0)


def real(op: str, name: str, value: Any) -> float:
    if type(value) in (Integer, Real):
        return as_float(value) + 0.0
    if not isinstance(value, (float, int, numbers.Real)):
        raise TypeError(f"{op}: {name} must be a number, got {value!r}")
    if isinstance(value, int) and abs(value) > sys.float_info.max:
        raise ValueError(f"{op}: {name} is too large for a float")
    # Adding zero makes 0.0 of -0.0, which the caches of lowered ops cannot tell from it.
    return float(value) + 0.0


def flag(op: str, name: str, value: Any) -> bool:
    if not isinstance(value, (int, np.integer, np.bool_)) or value not in (0, 1):
        raise TypeError(f"{op}: {name} must be True or False, got {value!r}")
    return bool(value)


def one_of(op: str, name: str, value: Any, allowed: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in allowed:
        raise ValueError(f"{op}: {name} must be one of {', '.join(map(repr, allowed))}, got {value!r}")
    return value


def checked_shape(op: str, value: Any) -> Shape:
    shape = integers(op, "shape", value, 0)
    if len(shape) > MAX_DIMENSIONS or prod(shape) >= 1 << 40:
        raise ValueError(f"{op}: an array has at most {MAX_DIMENSIONS} dimensions and 2**40 elements, got {shape}")
    return shape


def axis_index(op: str, axis: int, shape: Shape) -> int:
    if not -len(shape) <= axis < len(shape):
        raise OutOfRangeError(f"{op}: axis {axis} is out of range for shape {shape}")
    return axis % len(shape)


def axis_indices(op: str, axes: Sequence[int], shape: Shape) -> tuple[int, ...]:
    result = tuple(axis_index(op, axis, shape) for axis in axes)
    if len(set(result)) != len(result):
        raise ValueError(f"{op}: axes {tuple(axes)} name an axis of shape {shape} twice")
    return result


def broadcast_shapes(op: str, *shapes: Shape) -> Shape:
    ndim = max(map(len, shapes), default=0)
    result = []
    for sizes in zip(*((1,) * (ndim - len(shape)) + shape for shape in shapes), strict=True):
        wanted = 1
        for size in sizes:
            if size is wanted or same(size, 1):
                continue
            if same(wanted, 1) or wanted == 1 or (size == wanted and type(wanted) is int):
                wanted = size
            elif size != 1 and size != wanted:
                raise ValueError(f"{op}: shapes {' and '.join(map(str, shapes))} do not broadcast together")
        result.append(wanted)
    return tuple(result)


def float_dtype(op: str, *operands: View | None) -> DType:
    """The result dtype of an op that takes only floats."""
    dtypes = [operand.dtype for operand in operands if operand is not None]
    if any(dtype.kind != "f" for dtype in dtypes):
        raise TypeError(f"{op}: expected float32 or float16 arrays, got {', '.join(map(str, dtypes))}")
    return promote(op, *dtypes)


def expect_shape(op: str, name: str, operand: View | None, shape: Shape) -> None:
    if operand is not None and operand.shape != shape:
        raise ValueError(f"{op}: {name} must have shape {shape}, got {operand.shape}")


def expect_images(op: str, operand: View) -> None:
    if operand.ndim not in (3, 4):
        raise ValueError(f"{op}: input must have shape (N, C, H, W) or (C, H, W), got {operand.shape}")
