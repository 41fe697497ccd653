"""Reshapes, transposes and broadcasts. All are views, except a reshape that no strides can describe."""

from math import prod
from typing import Any

from wgpuops.ops import creation
from wgpuops.ops.arguments import axis_indices, broadcast_shapes, checked_shape, flag, integers
from wgpuops.ops.arrays import Array
from wgpuops.ops.creation import as_array
from wgpuops.ops.dispatch import ArrayLike, operand


def reshape(x: ArrayLike, shape: Any, *, copy: bool | None = None) -> Array:
    """The same elements, in C order, under a new shape. One size may be -1. `copy` insists on a copy, or on a view."""
    source, wanted = operand("reshape", x), integers("reshape", "shape", shape, -1)
    known = prod(size for size in wanted if size != -1)
    sizes = tuple(source.size // max(known, 1) if size == -1 else size for size in wanted)
    if wanted.count(-1) > bool(known) or prod(sizes) != source.size:
        raise ValueError(f"reshape: cannot arrange the {source.size} elements of shape {source.shape} as {wanted}")
    sizes = checked_shape("reshape", sizes)
    held = as_array("reshape", source)
    view = None if copy is not None and flag("reshape", "copy", copy) else held._view.reshape(sizes)
    if view is None and copy is not None and not copy:
        raise ValueError(f"reshape: no view of this array of shape {source.shape} has shape {sizes}")
    return reshape(creation.copy(held), sizes) if view is None else held._viewed(view)


def transpose(x: ArrayLike, axes: Any = None) -> Array:
    """Permute the axes; by default, reverse them."""
    source = operand("transpose", x)
    wanted = range(source.ndim)[::-1] if axes is None else integers("transpose", "axes", axes)
    order = axis_indices("transpose", wanted, source.shape)
    if len(order) != source.ndim:
        raise ValueError(f"transpose: axes {axes} must name every axis of shape {source.shape}")
    held = as_array("transpose", source)
    return held._viewed(held._view.transpose(order))


def broadcast_to(x: ArrayLike, shape: Any) -> Array:
    """Repeat along new leading axes and axes of size 1. The result is read-only."""
    source, sizes = operand("broadcast_to", x), checked_shape("broadcast_to", shape)
    if broadcast_shapes("broadcast_to", source.shape, sizes) != sizes:
        raise ValueError(f"broadcast_to: shape {source.shape} does not broadcast to {sizes}")
    held = as_array("broadcast_to", source)
    return Array(held._storage, held._view.broadcast_to(sizes), is_read_only=True)
