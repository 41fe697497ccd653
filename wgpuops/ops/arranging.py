"""Views that add, drop, move, reverse or cut axes."""

from typing import Any

from wgpuops.ops import arguments
from wgpuops.ops.arguments import axis_index, axis_indices, checked_shape, integer, integers, is_several
from wgpuops.ops.arrays import Array
from wgpuops.ops.creation import as_array
from wgpuops.ops.dispatch import ArrayLike
from wgpuops.ops.shaping import broadcast_to, reshape
from wgpuops.ops.view import Shape
from wgpuops.ops.wrappers import axis_or_dim


def sliced(x: Array, axis: int, start: int | None, stop: int | None, step: int | None = None) -> Array:
    return x._viewed(x._view.slice(axis, start, stop, step))


def laid_along(x: Array, axis: int, ndim: int) -> Array:
    """All of x along one axis of `ndim`, to broadcast over the others."""
    return reshape(x, [x.size if each == axis else 1 for each in range(ndim)])


def _axes(op: str, axes: Any, shape: Shape) -> tuple[int, ...]:
    return axis_indices(op, integers(op, "axis", axes), shape)


@axis_or_dim
def expand_dims(x: ArrayLike, axis: Any = 0) -> Array:
    """New axes of size 1, at these positions of the result."""
    held = as_array("expand_dims", x)
    added = integers("expand_dims", "axis", axis)
    view, result = held._view, checked_shape("expand_dims", (1,) * len(added) + held.shape)
    for each in sorted(axis_indices("expand_dims", added, result)):
        view = view.insert(each)
    return held._viewed(view)


@axis_or_dim
def squeeze(x: ArrayLike, axis: Any = None) -> Array:
    """Without these axes, which must have size 1; by default, without all that have."""
    held = as_array("squeeze", x)
    dropped = (
        [each for each in range(held.ndim) if held.shape[each] == 1]
        if axis is None
        else _axes("squeeze", axis, held.shape)
    )
    if any(held.shape[each] != 1 for each in dropped):
        raise ValueError(f"squeeze: axis {axis} of shape {held.shape} must have size 1")
    return held._viewed(held._view.transpose([each for each in range(held.ndim) if each not in dropped]))


def moveaxis(x: ArrayLike, source: Any, destination: Any) -> Array:
    """Some axes in new positions, and the others in their old order."""
    held = as_array("moveaxis", x)
    old, new = _axes("moveaxis", source, held.shape), _axes("moveaxis", destination, held.shape)
    if len(old) != len(new):
        raise ValueError(f"moveaxis: source {source} and destination {destination} must name as many axes")
    moved, others = dict(zip(new, old, strict=True)), (each for each in range(held.ndim) if each not in old)
    return held._viewed(
        held._view.transpose([moved[each] if each in moved else next(others) for each in range(held.ndim)])
    )


def swapaxes(x: ArrayLike, axis1: int, axis2: int) -> Array:
    """Two axes in each other's place."""
    held = as_array("swapaxes", x)
    first, second = (axis_index("swapaxes", integer("swapaxes", "axis", each), held.shape) for each in (axis1, axis2))
    return held._viewed(held._view.swap(first, second))


def matrix_transpose(x: ArrayLike) -> Array:
    """The last two axes in each other's place."""
    held = as_array("matrix_transpose", x)
    if held.ndim < 2:
        raise ValueError(f"matrix_transpose: expected at least two axes, got shape {held.shape}")
    return held._viewed(held._view.swap(-2, -1))


@axis_or_dim
def flip(x: ArrayLike, axis: Any = None) -> Array:
    """The elements in reverse along these axes, or along all."""
    held = as_array("flip", x)
    for each in range(held.ndim) if axis is None else _axes("flip", axis, held.shape):
        held = sliced(held, each, None, None, -1)
    return held._viewed(held._view)


def ravel(x: ArrayLike) -> Array:
    """The elements along one axis: a view if they lie in C order, and otherwise a copy."""
    held = as_array("ravel", x)
    return reshape(held, held.size) if held._view.is_contiguous else held.flatten()


@axis_or_dim
def unstack(x: ArrayLike, axis: int = 0) -> tuple[Array, ...]:
    """Each position along `axis`, without that axis."""
    held = as_array("unstack", x)
    along = axis_index("unstack", integer("unstack", "axis", axis), held.shape)
    return tuple(held._viewed(held._view.select(along, index)) for index in range(held.shape[along]))


@axis_or_dim
def split(x: ArrayLike, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    """As in NumPy: this many equal parts, or the parts between these indices."""
    held = as_array("split", x)
    along = axis_index("split", integer("split", "axis", axis), held.shape)
    if is_several(indices_or_sections):
        cuts = integers("split", "indices", indices_or_sections)
    else:
        size, left = divmod(held.shape[along], count := integer("split", "sections", indices_or_sections, 1))
        if left:
            raise ValueError(f"split: axis {along} of shape {held.shape} does not divide into {count} equal parts")
        cuts = tuple(size * part for part in range(1, count))
    return [sliced(held, along, start, stop) for start, stop in zip((0, *cuts), (*cuts, None), strict=True)]


def broadcast_shapes(*shapes: Any) -> Shape:
    """The shape that arrays of these shapes broadcast to."""
    op = "broadcast_shapes"
    return arguments.broadcast_shapes(op, *(checked_shape(op, shape) for shape in shapes))


def broadcast_arrays(*arrays: ArrayLike) -> tuple[Array, ...]:
    """Read-only views of the arrays, all in the shape that they broadcast to."""
    held = [as_array("broadcast_arrays", each) for each in arrays]
    shape = arguments.broadcast_shapes("broadcast_arrays", *(each.shape for each in held))
    return tuple(broadcast_to(each, shape) for each in held)
