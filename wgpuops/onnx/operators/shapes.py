"""Operators that read shapes, make constants or rearrange an array. On the GPU most are views, and cost nothing."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, Literal

import numpy as np

from wgpuops import ops
from wgpuops.onnx.dtypes import numpy_dtype
from wgpuops.onnx.operators.caches import Growing, appended
from wgpuops.onnx.operators.elementwise import type_attribute
from wgpuops.onnx.operators.registry import Described, HostArray, Static, Value, along, counting, integers, operator
from wgpuops.onnx.size_arrays import host_numbers
from wgpuops.ops.arguments import axis_index, axis_indices, broadcast_shapes, checked_shape
from wgpuops.sizes import ceil_div, varies


@operator("Shape")
def shape_of(x: Described, *, start: int = 0, end: int | None = None) -> Any:
    return host_numbers(x.shape[start:end], [-1])


@operator("Size")
def size_of(x: Described) -> Any:
    return host_numbers([x.size], ())


@operator("Constant")
def constant(
    *,
    value: HostArray | None = None,
    sparse_value: HostArray | None = None,
    value_float: float | None = None,
    value_floats: Sequence[float] | None = None,
    value_int: int | None = None,
    value_ints: Sequence[int] | None = None,
) -> HostArray:
    forms = (value, sparse_value, value_float, value_floats, value_int, value_ints)
    dtypes = (None, None, np.float32, np.float32, np.int64, np.int64)
    given = [np.asarray(each, dtype) for each, dtype in zip(forms, dtypes, strict=True) if each is not None]
    if len(given) != 1:
        raise ValueError(f"expected one value, got {len(given)}")
    return given[0]


@operator("ConstantOfShape")
def constant_of_shape(shape: Static, *, value: HostArray | None = None) -> Any:
    fill = np.float32(0) if value is None else value.reshape(())
    sizes = checked_shape("ConstantOfShape", integers(shape))
    return (ops if varies(sizes) else np).broadcast_to(fill, sizes)


@operator("Range")
def arange(start: Static, limit: Static, delta: Static, *, stash_type: int = 1) -> Any:
    first, last, step = start.item(), limit.item(), delta.item()
    if not step or not abs((last - first) / step) < math.inf:
        raise ValueError(f"cannot count from {first} to {last} in steps of {step}")
    count = max(math.ceil((last - first) / step), 0)
    (count,) = checked_shape("Range", count)
    steps = counting(count)
    return first + (ops.array(steps) if varies((first, step)) else steps) * step


@operator("EyeLike", refusal=type_attribute("dtype"))
def eye_like(x: Described, *, k: int, dtype: int = 0) -> HostArray:
    rows, columns = x.shape
    return np.eye(rows, columns, k, numpy_dtype(dtype) if dtype else x.dtype)


@operator("Reshape", moves=True)
def reshape(xp: Any, x: Value, shape: Static, *, allowzero: int = 0) -> Any:
    sizes = integers(shape)
    if not allowzero:
        sizes = [size or x.shape[axis_index("Reshape", axis, x.shape)] for axis, size in enumerate(sizes)]
    return xp.reshape(x, sizes)


@operator("Flatten", moves=True)
def flatten(xp: Any, x: Value, *, axis: int) -> Any:
    split = axis if axis == x.ndim else axis_index("Flatten", axis, x.shape)
    return xp.reshape(x, (math.prod(x.shape[:split]), math.prod(x.shape[split:])))


@operator("Squeeze", moves=True)
def squeeze(xp: Any, x: Value, axes: Static = None) -> Any:
    ones = {axis for axis, size in enumerate(x.shape) if size == 1}
    dropped = ones if axes is None or not np.size(axes) else set(axis_indices("Squeeze", integers(axes), x.shape))
    if dropped - ones:
        raise ValueError(f"axes {integers(axes)} of shape {x.shape} must all have size 1")
    return xp.reshape(x, [size for axis, size in enumerate(x.shape) if axis not in dropped])


@operator("Unsqueeze", moves=True)
def unsqueeze(xp: Any, x: Value, axes: Static) -> Any:
    shape = list(x.shape)
    for axis in sorted(axis_indices("Unsqueeze", integers(axes), (1,) * (x.ndim + np.size(axes)))):
        shape.insert(axis, 1)
    return xp.reshape(x, shape)


@operator("Transpose", moves=True)
def transpose(xp: Any, x: Value, *, perm: Sequence[int] | None = None) -> Any:
    return xp.transpose(x, perm)


@operator("Expand", moves=True)
def expand(xp: Any, x: Value, shape: Static) -> Any:
    return xp.broadcast_to(x, broadcast_shapes("Expand", x.shape, checked_shape("Expand", integers(shape))))


@operator("Tile", moves=True)
def tile(xp: Any, x: Value, repeats: Static) -> Any:
    if np.size(repeats) != x.ndim:
        raise ValueError(f"repeats {integers(repeats)} must hold one number for each axis of shape {x.shape}")
    pairs = list(zip(integers(repeats), x.shape, strict=True))
    spaced = xp.reshape(x, [each for size in x.shape for each in (1, size)])
    repeated = xp.broadcast_to(spaced, checked_shape("Tile", [each for pair in pairs for each in pair]))
    return xp.reshape(repeated, [count * size for count, size in pairs])


@operator("Concat", moves=True)
def concat(xp: Any, *inputs: Value, axis: int) -> Any:
    if isinstance(inputs[0], Growing):
        return appended(inputs[0], inputs[1], inputs[0].axis)
    # Exporters pass empty arrays whose other axes do not match.
    parts = [each for each in inputs if each.size] if any(each.size for each in inputs) else inputs
    return parts[0] if len(parts) == 1 else xp.concatenate(parts, axis)


@operator("Split", moves=True)
def split_up(xp: Any, x: Value, split: Static = None, *, axis: int, num_outputs: int = 0, outputs: int) -> Any:
    axis = axis_index("Split", axis, x.shape)
    length = x.shape[axis]
    if split is None or not np.size(split):
        edges = [min(part * ceil_div(length, outputs), length) for part in range(outputs + 1)]
    else:
        edges = [0, *accumulate(integers(split))]
    if len(edges) != outputs + 1 or edges[-1] != length or edges != sorted(edges):
        raise ValueError(f"cannot split axis {axis} of shape {x.shape} into {outputs} parts of {integers(split)}")
    return tuple(x[along(axis, slice(start, stop))] for start, stop in pairwise(edges))


@operator("Slice", moves=True)
def slice_of(xp: Any, x: Value, starts: Static, ends: Static, axes: Static = None, steps: Static = None) -> Any:
    count = np.size(starts)
    axes = axis_indices("Slice", range(count) if axes is None else integers(axes), x.shape)
    key = [slice(None)] * x.ndim
    steps = [1] * count if steps is None else integers(steps)
    for axis, start, end, step in zip(axes, integers(starts), integers(ends), steps, strict=True):
        size = x.shape[axis]
        # Unlike Python, ONNX moves a start before the beginning to the first element even when stepping backward.
        # ONNX Runtime takes the largest integers for the far end in either direction.
        stop = None if type(end) is int and end in (2**31 - 1, 2**63 - 1) and step < 0 else end
        key[axis] = slice(max(start, -size), stop, max(min(step, 1 << 39), -1 << 39))
    return x[tuple(key)]


@operator("DepthToSpace", moves=True)
def depth_to_space(xp: Any, x: Value, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Any:
    images, channels, height, width = x.shape
    block, depth = blocksize, channels // blocksize**2
    if mode == "DCR":
        parts = x.reshape(images, block, block, depth, height, width).transpose(0, 3, 4, 1, 5, 2)
    else:
        parts = x.reshape(images, depth, block, block, height, width).transpose(0, 1, 4, 2, 5, 3)
    return parts.reshape(images, depth, height * block, width * block)


@operator("SpaceToDepth", moves=True)
def space_to_depth(xp: Any, x: Value, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Any:
    images, channels, height, width = x.shape
    block, rows, columns = blocksize, height // blocksize, width // blocksize
    parts = x.reshape(images, channels, rows, block, columns, block)
    parts = parts.transpose((0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4))
    return parts.reshape(images, channels * block**2, rows, columns)


@operator("If", moves=True)
def choose(xp: Any, condition: Static, when_true: Value = None, when_false: Value = None) -> Any:
    """One output of an If. The reader has put the steps of both branches, each under its guard, before this one."""
    return when_true if condition.item() else when_false
