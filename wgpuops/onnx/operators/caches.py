"""Adding to a model's cache of keys or values, in place where it has room, or sliding it along."""

from dataclasses import dataclass
from typing import TypeAlias

from wgpuops import ops
from wgpuops.onnx.operators.registry import along
from wgpuops.ops import Array
from wgpuops.ops.dtypes import DType
from wgpuops.ops.view import View, dense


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
        is_alike = new.ndim == room.ndim and resized(dense(new.shape, new.dtype), axis, 0).shape == self.first(0).shape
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


class SlidingWindow:
    """A cache of a fixed length, whose first rows hold the latest positions. When full, it keeps just one window.

    `starts` and `ends` are [batch, 1]: each sample's length before and after `count` new positions.
    """

    def __init__(self, past: Past, window: int, starts: Array, ends: Array, count: int) -> None:
        size = length_of(past, 2)
        if not 0 < window <= size:
            raise ValueError(f"a sliding cache must hold its window of {window} positions, and has room for {size}")

        def first_held(length: Array) -> Array:
            dropped = size - window + 1
            return -(ops.minimum(size - length, 0) // dropped) * dropped

        def rows(positions: Array) -> Array:
            return ops.where(positions < starts, positions - first_held(starts), positions - starts + size)

        self._seen = starts + ops.arange(1 - window, count)
        # A row that has no position repeats one that has, since the rest of the past may hold anything.
        self._rows = rows(ops.maximum(self._seen, 0)), rows(ops.minimum(first_held(ends) + ops.arange(size), ends - 1))

    def advanced(self, past: Past, new: Array) -> list[Array]:
        """What the new positions may see, with their own last; and the present."""
        joined = appended(past, new, 2)
        return [ops.take_along_axis(joined, each[:, None, :, None], 2) for each in self._rows]

    def masks(self, bias: Array | None) -> tuple[Array | None, Array]:
        """The columns of a bias over all positions for those that may be seen, and which of them exist."""
        seen = self._seen[:, None, None]
        return None if bias is None else ops.take_along_axis(bias, ops.maximum(seen, 0), 3), seen >= 0
