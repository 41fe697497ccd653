"""One call's array arguments: how they are traced and bound, and how writes to them get back to the caller."""

import functools
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from wgpuops.graph import trees
from wgpuops.graph.executable import Executable
from wgpuops.graph.tracing import Argument
from wgpuops.ops.arrays import Array
from wgpuops.ops.assignment import assign, expect_writable, host_target, write_back
from wgpuops.ops.creation import array, contiguous_now
from wgpuops.ops.dispatch import host_buffer, host_view, operand
from wgpuops.ops.view import View, dense
from wgpuops.runtime import Device, Storage

# A smaller view that is written is copied in and out, so that the rows of an array can share a trace.
MAX_COPIED_BYTES = 256 << 10
_BYTE = np.dtype(np.uint8)


class Call:
    """Each argument is an input of its own, and dense, so that slices of one shape share a trace."""

    arrays: Sequence[Argument | Array] | None = None
    _plain_for: Executable | None = None

    def __init__(self, given: list[Any]) -> None:
        self.given = given
        self.operands = [each if type(each) is Array else operand("compile", each) for each in given]
        self.views = tuple(map(_dense_view, self.operands))

    @property
    def key(self) -> Hashable:
        return self.views

    def buffers(self) -> list[Any]:
        """For each input, a storage or the elements to upload."""
        return list(map(_buffer, self.operands))

    def _are_plain(self, executable: Executable) -> bool:
        """Whether each argument that is written is a whole array of its own, so that the plan has only to run."""
        if self._plain_for is not executable:
            storages = [each._storage for each in self.operands if type(each) is Array]
            written: list[Any] = [self.operands[position] for position in executable.written]
            is_plain = (
                not executable.returned_inputs
                and all(type(each) is Array and not each._is_read_only and _fills_storage(each) for each in written)
                and len(held := set(storages)) == len(storages)
                and held.isdisjoint(executable.state)
                and not any(each._storage in executable.closed_over for each in written)
            )
            self._plain_for = executable if is_plain else None
        return self._plain_for is executable

    def suits(self, executable: Executable) -> bool:
        """Whether the function would do the same to separate, dense arrays as to these."""
        if self._are_plain(executable):
            return True
        on_device = {position: each for position, each in enumerate(self.operands) if isinstance(each, Array)}
        holders = Counter(each._storage for each in on_device.values())
        written = [on_device[position] for position in executable.written if position in on_device]
        return not (
            any(storage in holders for storage in executable.state)
            or any(holders[each._storage] > 1 or each._storage in executable.closed_over for each in written)
            or any(not _fills_storage(each) and not _can_be_copied(each) for each in written)
            or any(
                position in on_device and not _fills_storage(on_device[position]) and view != self.views[position]
                for position, view in executable.returned_inputs
            )
        )

    def run(self, executable: Executable, run: Callable[[list[Any]], list[Storage | None]]) -> Any:
        """Run a plan that writes to its inputs or returns them."""
        executable.check_indices(buffers := self.buffers())
        if self._plain_for is executable:
            return executable.result(run(buffers))
        targets = {position: self._target(position, executable) for position in executable.written}
        inputs: list[Array | None] = [None] * len(self.operands)
        for position in {*targets, *(position for position, _ in executable.returned_inputs)}:
            each = self.operands[position]
            if not isinstance(each, Array):
                buffers[position] = executable.device.upload(buffers[position])
            elif position in targets and buffers[position] is each._storage and not _fills_storage(each):
                buffers[position] = array(each)._storage
            inputs[position] = each if isinstance(each, Array) else Array(buffers[position], self.views[position])
        storages = run(buffers)
        for position, target in targets.items():
            result = Array(buffers[position], self.views[position])
            if not isinstance(target, Array):
                write_back(target, np.asarray(self.operands[position]), result.numpy())
            elif target._storage is not result._storage:
                assign(target, result)
        return executable.result(storages, inputs)

    def _target(self, position: int, executable: Executable) -> Any:
        given, where = self.given[position], f"compile: array argument {position}"
        if isinstance(given, Array):
            expect_writable(where, given)
            return given
        target = host_target(where, given)
        others = [each for other, each in enumerate(self.given) if other != position and not isinstance(each, Array)]
        if any(np.shares_memory(target, each) for each in others if not getattr(each, "requires_grad", False)):
            raise ValueError(f"{where} is written and overlaps another; pass them as views of one wo.Array")
        if executable.snapshot and executable.snapshot.holds_memory_of(target):
            raise ValueError(f"{where} is written and overlaps an array that the function reads; make it a wo.Array")
        if hasattr(given, "_version"):
            given[None][:0].zero_()  # PyTorch counts this as a write, and cannot see the real one.
        return target


class ExactCall(Call):
    """The device arrays as they really lie: an input is a whole storage, and arguments are views of those."""

    def __init__(self, call: Call, executable: Executable) -> None:
        self.given, self.operands, arrays = [], [], list[Argument | Array]()
        positions: dict[Storage, int] = {}
        for given, each, view in zip(call.given, call.operands, call.views, strict=True):
            if isinstance(each, Array) and each._storage in executable.closed_over:
                arrays.append(each)
                continue
            position = len(self.operands)
            if isinstance(each, Array):
                position = positions.setdefault(each._storage, position)
                arrays.append(Argument(position, each._view, each._is_read_only))
                given = each = Array(each._storage, dense((each._storage.nbytes,), _BYTE))
            else:
                arrays.append(Argument(position, view))
            if position == len(self.operands):
                self.given.append(given)
                self.operands.append(each)
        self.arrays = arrays
        self.views = tuple(map(_dense_view, self.operands))

    @property
    def key(self) -> Hashable:
        arrays = [
            (each._storage, each._view, each._is_read_only) if isinstance(each, Array) else each
            for each in self.arrays or ()
        ]
        return self.views, *arrays


def storages_as_before(args: tuple[Any, ...], device: Device, arguments: Any, views: Any) -> list[Any] | None:
    """The buffers for the usual repeat of a call: of nothing but device arrays, which lie just as its inputs did."""
    if arguments is not trees.of_arrays(len(args)):
        return None
    storages = []
    for each, view in zip(args, views, strict=False):
        if type(each) is not Array or each._view != view or each._is_scalar:
            return None
        if type(storage := each._storage) is not Storage or storage.device is not device:
            return None
        storages.append(storage)
    return storages or None


def _dense_view(data: Any) -> View:
    if type(data) is Array:
        return _as_dense(data._view) or _dense(data._view.shape, data._view.dtype)
    return _dense(data.shape, data.dtype) if data.flags.c_contiguous else host_view(data)


def _buffer(data: Any) -> Any:
    if type(data) is Array:
        return data._storage if _as_dense(data._view) else contiguous_now(data)._storage
    return data if data.flags.c_contiguous else host_buffer(data)


def _can_be_copied(x: Array) -> bool:
    """A copy of a view with gaps could be reshaped in place where the view cannot."""
    return x.nbytes <= MAX_COPIED_BYTES and _as_dense(x._view._replace(offset=0)) is not None


def _fills_storage(x: Array) -> bool:
    return bool(_dense_bytes(x._view) == x._storage.nbytes)


@functools.lru_cache(maxsize=1024)
def _dense_bytes(view: View) -> int | None:
    return _as_dense(view) and view.nbytes


_dense = functools.lru_cache(maxsize=1024)(dense)


@functools.lru_cache(maxsize=1024)
def _as_dense(view: View) -> View | None:
    if view.offset or not view.transpose(view.order).is_contiguous:
        return None
    return dense(view.shape, view.dtype, None if view.is_contiguous else view.order)
