"""Tells whether host arrays have changed: small ones are compared, and large ones are made read-only."""

import hashlib
import operator
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wgpuops.graph.reach import is_torch
from wgpuops.ops.arrays import Array

MAX_COMPARED_BYTES = 8 << 10
# Memory may still be written through an older view or by another library, so this many elements are compared anyway.
_SAMPLES = 8
_IS_WRITABLE = operator.attrgetter("flags.writeable")


class ArrayWatch:
    """With `digests`, large arrays are compared whole as well, and device arrays by their versions."""

    def __init__(self, arrays: Sequence[Any], digests: bool) -> None:
        self.large: list[NDArray[Any]] = []
        self._frozen: list[NDArray[Any]] = []
        self._memories: list[memoryview] = []
        # Each gives a value that is equal for as long as an array's contents are.
        self._probes: list[Callable[[], object]] = []
        for each in arrays:
            if isinstance(each, Array):
                self._probes += [partial(getattr, each._storage, "version", None)] * digests
            elif is_torch(each, "Tensor"):
                self._add_tensor(each, digests)
            elif not isinstance(each, np.ndarray):
                self._probes.append(partial(bytes, each.data if isinstance(each, np.void) else each))
            else:
                self.large += [each] * (each.nbytes > MAX_COMPARED_BYTES)
                self._add_elements(each, digests)
        self._contents = list(map(bytes, self._memories))
        self._probed = list(map(operator.call, self._probes))
        self._last_thaw = _freezer.thaws

    def _add_tensor(self, tensor: Any, digests: bool) -> None:
        self._probes.append(tensor.data_ptr)
        if not tensor.is_inference():  # Those have no version.
            self._probes.append(partial(getattr, tensor, "_version"))
        with suppress(RuntimeError, TypeError):  # NumPy has no bfloat16.
            self._add_elements(tensor.detach().numpy(), digests or tensor.is_inference())

    def _add_elements(self, array: NDArray[Any], is_whole: bool) -> None:
        if array.nbytes > MAX_COMPARED_BYTES and is_whole:
            self._probes.append(lambda: hashlib.sha1(np.ndarray.tobytes(array)).digest())
        elif array.nbytes > MAX_COMPARED_BYTES:
            longest = int(np.argmax(array.shape))
            key = [
                slice(None, None, max(size // _SAMPLES, 1)) if axis == longest else 0
                for axis, size in enumerate(array.shape)
            ]
            self._probes.append(array[tuple(key)].tobytes)
        elif type(array) is np.ndarray and array.flags.c_contiguous and array.dtype.kind in "biuf":
            self._memories.append(array.data)
        else:
            self._probes.append(array.tobytes)

    def freeze(self) -> Callable[[], None]:
        """Make the large arrays read-only, until the result is called."""
        held = _freezer.hold([each for array in self.large for each in _with_bases(array)])
        self._frozen, self._last_thaw = held, _freezer.thaws
        return partial(_freezer.release, held)

    def has_changed(self) -> bool:
        if _freezer.thaws != self._last_thaw:
            if _freezer.was_thawed(self._frozen, self._last_thaw):
                return True
            self._last_thaw = _freezer.thaws
        return (
            any(map(_IS_WRITABLE, self._frozen))
            # This compares in place, where `==` would go element by element.
            or not all(map(bytes.startswith, self._contents, self._memories))
            or list(map(operator.call, self._probes)) != self._probed
        )


def _with_bases(array: NDArray[Any]) -> list[NDArray[Any]]:
    """The array that owns the memory first, since a view can be writable only if that is."""
    return [*_with_bases(array.base), array] if isinstance(array.base, np.ndarray) else [array]


class _Freezer:
    """Counts the holders of each array that was writable, so that the last can make it so again."""

    def __init__(self) -> None:
        # How often an array was found made writable by its owner, and by id the count when each last was.
        self.thaws = 0
        self._thawed_at: dict[int, int] = {}
        self._holders: dict[int, int] = {}
        # Views that nothing holds, but whose bases something still does.
        self._waiting: list[NDArray[Any]] = []
        self._lock = threading.RLock()

    def hold(self, arrays: list[NDArray[Any]]) -> list[NDArray[Any]]:
        with self._lock:
            ours = {*self._holders, *map(id, self._waiting)}
            held = list({id(each): each for each in arrays if each.flags.writeable or id(each) in ours}.values())
            for array in held:
                if array.flags.writeable and id(array) in self._holders:
                    self.thaws = self._thawed_at[id(array)] = self.thaws + 1
                self._holders[id(array)] = self._holders.get(id(array), 0) + 1
                array.flags.writeable = False
            return held

    def was_thawed(self, arrays: list[NDArray[Any]], since: int) -> bool:
        return any(self._thawed_at.get(id(each), 0) > since for each in arrays)

    def release(self, arrays: list[NDArray[Any]]) -> None:
        with self._lock:
            for array in arrays:
                self._holders[id(array)] -= 1
                if not self._holders[id(array)]:
                    del self._holders[id(array)]
                    self._thawed_at.pop(id(array), None)
            free = [each for each in (*arrays, *self._waiting) if id(each) not in self._holders]
            for array in free:
                with suppress(ValueError):
                    array.flags.writeable = True
            self._waiting = [each for each in free if id(each.base) in self._holders]


_freezer = _Freezer()
