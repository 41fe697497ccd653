"""Where an array's elements lie in a buffer, and the rearrangements that move no data."""

from collections.abc import Sequence
from math import prod
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wgpuops.ops.dtypes import INT32, DType
from wgpuops.sizes import Integer, as_index, bounds, ceil_div, divides, exceeds, pinned, same, typical, varies

Shape = tuple[int, ...]


class View(NamedTuple):
    """Strides and offset count elements. `slot` says which buffer, once an op is being lowered."""

    shape: Shape
    strides: tuple[int, ...]
    offset: int
    dtype: DType
    slot: int = 0

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

    @property
    def span(self) -> tuple[int, int]:
        """The lowest element index reached, and one past the highest."""
        if 0 in self.shape:
            return self.offset, self.offset
        ends = [self.offset, self.offset + 1]
        for size, stride in zip(self.shape, self.strides, strict=True):
            ends[stride > 0] += (size - 1) * stride
        return ends[0], ends[1]

    @property
    def order(self) -> tuple[int, ...]:
        """The axes from slowest to fastest in memory. Those that do not move keep their places."""
        moving = [axis for axis in range(self.ndim) if self._moves_along(axis)]
        strides = typical(self.strides)
        ranked = iter(sorted(moving, key=lambda axis: -abs(strides[axis])))
        return tuple(next(ranked) if axis in moving else axis for axis in range(self.ndim))

    @property
    def fastest_axis(self) -> int | None:
        return next((axis for axis in reversed(self.order) if self._moves_along(axis)), None)

    def _moves_along(self, axis: int) -> bool:
        return exceeds(self.shape[axis], 1) and bool(self.strides[axis])

    @property
    def is_contiguous(self) -> bool:
        expected = 1
        for size, stride in zip(reversed(self.shape), reversed(self.strides), strict=True):
            if stride is not expected and size != 1 and stride != expected:
                return 0 in self.shape
            expected *= size
        return True

    def unbroadcast(self) -> "View":
        """The same elements, each once."""
        sizes = zip(self.shape, self.strides, strict=True)
        return self._replace(shape=tuple(size if stride else min(size, 1) for size, stride in sizes))

    def transpose(self, axes: Sequence[int]) -> "View":
        return self._replace(shape=tuple(self.shape[a] for a in axes), strides=tuple(self.strides[a] for a in axes))

    def swap(self, first: int, second: int) -> "View":
        axes = list(range(self.ndim))
        axes[first], axes[second] = axes[second], axes[first]
        return self.transpose(axes)

    def broadcast_to(self, shape: Shape) -> "View":
        axes = zip(self.shape, self.strides, shape[len(shape) - self.ndim :], strict=False)
        kept = tuple(stride if (size is new and exceeds(size, 1)) or size != 1 else 0 for size, stride, new in axes)
        return self._replace(shape=shape, strides=(0,) * (len(shape) - self.ndim) + kept)

    def along(self, axis: int, shape: Shape) -> "View":
        """A vector laid along one axis of `shape` and repeated over the others."""
        return self._replace(shape=shape, strides=tuple(self.strides[0] * (each == axis) for each in range(len(shape))))

    def insert(self, axis: int, size: int = 1) -> "View":
        """A new axis along which the elements repeat."""
        shape, strides = self.shape, self.strides
        return self._replace(shape=(*shape[:axis], size, *shape[axis:]), strides=(*strides[:axis], 0, *strides[axis:]))

    def slice(self, axis: int, start: int | None, stop: int | None, step: int | None = None) -> "View":
        shape, strides = list(self.shape), list(self.strides)
        first, shape[axis], step = _picked(shape[axis], start, stop, step)
        offset = self.offset + first * strides[axis]
        strides[axis] *= step
        return self._replace(shape=tuple(shape), strides=tuple(strides), offset=offset)

    def select(self, axis: int, index: int) -> "View":
        """One position along an axis, which is dropped."""
        others = [other for other in range(self.ndim) if other != axis]
        return self.transpose(others)._replace(offset=self.offset + index * self.strides[axis])

    def unflatten(self, axis: int, outer: int) -> "View":
        """One axis as two, the first of size `outer`."""
        inner, stride = self.shape[axis] // outer, self.strides[axis]
        return self._replace(
            shape=(*self.shape[:axis], outer, inner, *self.shape[axis + 1 :]),
            strides=(*self.strides[:axis], stride * inner, stride, *self.strides[axis + 1 :]),
        )

    def reshape(self, shape: Shape) -> "View | None":
        """The same elements in C order under another shape, or None if no strides can describe that."""
        if self.is_contiguous:
            return dense(shape, self.dtype)._replace(offset=self.offset, slot=self.slot)
        runs = [(size, stride) for size, stride in zip(self.shape, self.strides, strict=True) if exceeds(size, 1)]
        strides: list[int] = []
        left, stride = runs.pop()
        for size in reversed(shape):
            while (same(left, 1) and runs and exceeds(size, 1)) or left % size:
                outer_size, outer_stride = runs.pop()
                if not same(outer_stride, stride * left):
                    if left == 1:
                        stride = outer_stride
                    elif outer_size != 1 and outer_stride != stride * left:
                        return None
                left *= outer_size
            strides.append(stride)
            left, stride = left // size, stride * size
        return self._replace(shape=shape, strides=tuple(reversed(strides)))

    def overlaps(self, other: "View") -> bool:
        """Whether some element is in both."""
        return self.slot == other.slot and bool(np.shares_memory(pinned(self)._addresses(), pinned(other)._addresses()))

    def _addresses(self) -> NDArray[Any]:
        """A NumPy array that lies as this does, at addresses that are never read."""
        size = self.dtype.itemsize
        layout = {"shape": self.shape, "strides": tuple(size * stride for stride in self.strides)}
        described = layout | {"data": (16 + size * self.offset, True), "typestr": self.dtype.str, "version": 3}
        return np.asarray(SimpleNamespace(__array_interface__=described))

    def within(self, data: NDArray[np.uint8]) -> NDArray[Any]:
        """The elements in a host copy of the buffer."""
        if not self.size:
            return np.empty(self.shape, self.dtype)
        size = self.dtype.itemsize
        return np.ndarray(self.shape, self.dtype, data, size * self.offset, [size * stride for stride in self.strides])

    def widest(self) -> "View":
        """A view without symbols that holds every element which this one does at any size."""
        if not varies((self.strides, self.offset)):
            return self._replace(shape=tuple(bounds(size)[1] for size in self.shape))
        start, stop = max(bounds(self.span[0])[0], 0), bounds(self.span[1])[1]
        return self._replace(shape=(stop - start,), strides=(1,), offset=start)

    def word(self, which: int) -> "View":
        """The low (0) or high (1) word of each 64-bit element."""
        strides = tuple(2 * stride for stride in self.strides)
        return self._replace(strides=strides, offset=2 * self.offset + which, dtype=INT32)

    def holds_vectors(self, axis: int) -> bool:
        """Whether every fourth element along `axis` starts an aligned run of four."""
        others = [stride for other, stride in enumerate(self.strides) if other != axis and self._moves_along(other)]
        return same(self.strides[axis], 1) and all(divides(4, each) for each in (self.offset, *others))


def _picked(size: Any, start: Any, stop: Any, step: int | None) -> tuple[int, int, int]:
    """The first position, the count and the step of a slice."""
    if Integer not in (type(size), type(start), type(stop)):
        picked = range(size)[start:stop:step]
        return picked.start if picked else 0, len(picked), picked.step
    step = range(0)[::step].step
    low, high = (0, size) if step > 0 else (-1, size - 1)

    def placed(given: int | None, default: int) -> int:
        if given is None:
            return default
        index = as_index(given)
        return max(index + size, low) if index < 0 else min(index, high)

    first, last = (placed(*each) for each in zip((start, stop), (low, high)[:: 1 if step > 0 else -1], strict=True))
    count = ceil_div(last - first, step)
    return (first, count, step) if count > 0 else (0, 0, step)


def dense(shape: Sequence[int], dtype: DType, order: Sequence[int] | None = None) -> View:
    """A view without gaps. `order` lists the axes from slowest to fastest; the default is C order."""
    strides = [0] * len(shape)
    step = 1
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = step
        step *= max(shape[axis], 1)
    return View(tuple(shape), tuple(strides), 0, dtype)


CHANNELS_LAST = (0, 2, 3, 1)
