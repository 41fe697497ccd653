"""Adding to a model's cache of keys or values, in place where it has room."""

from dataclasses import dataclass
from typing import TypeAlias

from wgpuops import ops
from wgpuops.onnx.operators.registry import along
from wgpuops.ops import Array
from wgpuops.ops.dtypes import DType
from wgpuops.ops.view import View


def resized(view: View, axis: int, length: int) -> View:
    """Unlike a slice, this asks nothing about a length that varies."""
    return view._replace(shape=(*view.shape[:axis], length, *view.shape[axis + 1 :]))


@dataclass(frozen=True)
class Growing:
    """A past that is the first `length` positions of `room`. The one operator that gets it may write after them."""

    room: Array
    length: int
    axis: int

    @property
    def dtype(self) -> DType:
        return self.room.dtype

    def first(self, length: int) -> Array:
        return self.room._viewed(resized(self.room._view, self.axis, length))

    def takes(self, new: Array) -> bool:
        room, axis = self.room, self.axis
        is_alike = new.ndim == room.ndim and resized(new._view, axis, 0).shape == self.first(0).shape
        return is_alike and self.length + new.shape[axis] <= room.shape[axis]


Past: TypeAlias = Array | Growing | None


def length_of(past: Past, axis: int) -> int:
    return 0 if past is None else past.length if isinstance(past, Growing) else past.shape[axis]


def appended(past: Past, new: Array, axis: int) -> Array:
    if not isinstance(past, Growing):
        return new if past is None else ops.concatenate([past, new], axis)
    if not past.takes(new):
        return ops.concatenate([past.first(past.length), new], axis)
    present = past.first(past.length + new.shape[axis])
    present[along(past.axis, slice(past.length, None))] = new
    return present
