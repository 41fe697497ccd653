"""Models that take a cache and give it back longer, as a language model does for each token.

Called directly, such a model keeps each cache in a buffer with room to spare, and returns a read-only view of it. When
the newest view comes back, only the new positions are written, after its end. Any other past is first copied into a
buffer of its own. So no array that a caller holds ever changes.
"""

import weakref
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from wgpuops import ops
from wgpuops.graph import Compiled
from wgpuops.onnx.arguments import Arguments, Setting
from wgpuops.onnx.cache_finding import Cache, Caching
from wgpuops.onnx.evaluation import Evaluator, separate, values_of
from wgpuops.onnx.network import Port
from wgpuops.onnx.operators.caches import Growing, resized
from wgpuops.onnx.running import run_step
from wgpuops.ops import Array
from wgpuops.ops.assignment import assign
from wgpuops.ops.dispatch import device_of
from wgpuops.ops.view import View, dense
from wgpuops.runtime import Device, Storage, on_device
from wgpuops.sizes import Size, next_power_of_two, same, typical, varies
from wgpuops.sizes.ranges import MAX_SIZE

# Moving to larger buffers costs as much as several tokens do, so they start with this many positions, or bytes in all.
FIRST_ROOM, _FIRST_BYTES = 256, 64 << 20
_LEAST_ROOM = 16
# Tokens, their embeddings and masks have at most this many axes. Inputs with more are mostly caches of a fixed size.
_TOKEN_AXES = 3
# An empty array, whose first axis is that much longer than the past: sizes of 0 and 1 would get plans of their own.
_LENGTH, _MARGIN = "\0length", 2


class _Newest(NamedTuple):
    """The longest view that has been given out of a buffer, for this input."""

    past: str
    view: View
    room: View


def _likely_count(ports: Sequence[Port], given: Mapping[str, Any]) -> int:
    """Of new positions. If it is too few and the room runs out, that call copies its caches."""
    varying = [port for port in ports if port.shape and len(port.shape) > 1 and type(port.shape[1]) is not int]
    count: int = min((given[port.name].shape[1] for port in varying), key=typical, default=1)
    return count


def _following(x: Any, length: int, total: int) -> Any:
    """A mask, with its length in terms of the past's, so that the model's arithmetic on the two comes out plain."""
    if not isinstance(x, Array) or x.ndim < 2 or same(x.shape[-1], total - length):
        return x
    is_mask = varies(x.shape[-1]) and typical(x.shape[-1]) == typical(total) and x.shape[-1] == total
    return x._viewed(dense((*x.shape[:-1], total), x.dtype, x._view.order)) if is_mask else x


class _Appending:
    """The function that is compiled. In the place of each past it takes the whole buffer."""

    def __init__(self, evaluator: Evaluator, caches: Sequence[Cache], others: Sequence[Port]) -> None:
        self._evaluator, self._caches, self._others = evaluator, caches, others

    def __call__(self, /, **given: Any) -> tuple[Array, dict[str, Array]]:
        """An empty array as long as the caches now are, and the outputs but for those that grew in place."""
        length, inputs = given.pop(_LENGTH).shape[0] - _MARGIN, values_of(given)
        total = length + _likely_count(self._others, inputs)
        inputs |= {port.name: _following(inputs[port.name], length, total) for port in self._others}
        rooms = [inputs[cache.past] for cache in self._caches]
        for cache, room in zip(self._caches, rooms, strict=True):
            inputs[cache.growing] = growing = Growing(room, length, cache.axis)
            inputs[cache.past] = growing.first(length)
        results = dict(zip(self._evaluator.network.output_names, self._evaluator.outputs(inputs), strict=True))
        total = results[self._caches[0].present].shape[self._caches[0].axis]
        for cache, room in zip(self._caches, rooms, strict=True):
            present = results[cache.present]
            if present._storage is room._storage and present.shape[cache.axis] == total:
                del results[cache.present]
        return ops.zeros((total, 0)), dict(zip(results, separate(results.values(), inputs.values()), strict=True))


class Decoder:
    def __init__(self, caching: Caching, whole: Compiled) -> None:
        """`whole` is the model as its file has it, and holds the weights."""
        self._caching, self._whole = caching, whole
        evaluator: Any = whole.function
        self._arguments: Arguments = evaluator.arrange_arguments
        self._pasts = {cache.past for cache in caching.caches}
        self._others = [port for port in caching.network.inputs if port.name not in self._pasts]
        self._function = _Appending(evaluator.of_variant(caching.network), caching.caches, self._others)
        self._outputs = caching.network.output_names
        self._compiled: dict[Hashable, Compiled] = {}
        self._newest: weakref.WeakKeyDictionary[Storage, _Newest] = weakref.WeakKeyDictionary()

    def __reduce__(self) -> tuple[Any, ...]:
        return Decoder, (self._caching, self._whole)

    def __call__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Array, ...] | None:
        """None for a call in which the caches do not simply grow."""
        given, newest = self._arguments.named(args, kwargs), {}
        for name, value in given.items():
            known = self._newest.get(value._storage) if name in self._pasts and _is_on_gpu(value) else None
            if known and known.past == name and known.view == value._view:
                newest[name] = known
            else:
                given[name] = self._arguments.converted(name, value)
        return self._in_place(given, newest)

    def _in_place(self, given: Mapping[str, Any], newest: Mapping[str, _Newest]) -> tuple[Array, ...] | None:
        caches = self._caching.caches
        length, *differing = {given[cache.past].shape[cache.axis] for cache in caches}
        total = self._stated_total(given) if self._caching.counts else length + _likely_count(self._others, given)
        if differing or total is None or total <= length:
            return None
        first = given[caches[0].past]
        position_bytes = len(caches) * resized(dense(first.shape, first.dtype), caches[0].axis, 1).nbytes
        size = next_power_of_two(max(total, min(FIRST_ROOM, _FIRST_BYTES // 2 // max(position_bytes, 1)), _LEAST_ROOM))
        device = device_of("model", list(given.values()))
        rooms = {cache.past: self._room(cache, given[cache.past], newest, size, device) for cache in caches}
        others = {port.name: given[port.name] for port in self._others}
        inputs = {**others, **rooms, _LENGTH: np.empty((length + _MARGIN, 0), bool)}
        ruler, results = self._compiled_for(others, rooms)(**inputs)
        if self._caching.counts and ruler.shape[0] != total:
            return None
        views: dict[View, View] = {}
        for cache in caches:
            if cache.present not in results:
                storage, room = rooms[cache.past]._storage, rooms[cache.past]._view
                view = views.get(room) or views.setdefault(room, resized(room, cache.axis, ruler.shape[0]))
                results[cache.present] = Array(storage, view, is_read_only=True)
                self._newest[storage] = _Newest(cache.past, view, room)
        return tuple([results[name] for name in self._outputs])

    def _stated_total(self, given: Mapping[str, Any]) -> int | None:
        """The length that GroupQueryAttention is told, if the host can see that every sample has it."""
        caching = self._caching
        if any(isinstance(given[name], Array) for name in caching.counted):
            return None
        values = dict(caching.counting.constants)
        for port in caching.counting.inputs:
            values[port.name] = value.array if isinstance(value := given[port.name], Setting) else value
        for step in caching.counting.steps:
            values |= run_step(step, values)
        totals = {each + 1 for last, _ in caching.counts for each in values[last].ravel().tolist()}
        totals.update(each for _, total in caching.counts for each in values[total].ravel().tolist())
        return totals.pop() if len(totals) == 1 else None

    def _room(self, cache: Cache, past: Any, newest: Mapping[str, _Newest], size: int, device: Device) -> Array:
        """A buffer that starts with the past, and is this call's alone to add to."""
        known = newest.get(cache.past)
        if known and known.room.shape[cache.axis] == size and self._newest.pop(past._storage, None) is known:
            return Array(past._storage, known.room)
        view = dense(resized(dense(past.shape, past.dtype), cache.axis, size).shape, past.dtype)
        room = Array(device.allocate(view.nbytes), view)
        if past.size:
            with on_device(device):
                assign(room._viewed(resized(view, cache.axis, past.shape[cache.axis])), past)
        return room

    def _compiled_for(self, others: Mapping[str, Any], rooms: Mapping[str, Array]) -> Compiled:
        """Lengths vary from the first call on, but one token is planned apart from a prompt."""
        labels: dict[Hashable, int] = {}
        kind = tuple(
            (port.name, axis, labels.setdefault((label or (port.name, axis), size), len(labels)))
            for port in self._others
            if not isinstance(others[port.name], Setting) and others[port.name].ndim <= _TOKEN_AXES
            for axis, (label, size) in enumerate(zip(port.shape or (), others[port.name].shape, strict=False))
            if axis and size > 1 and type(label) is not int
        )
        if kind not in self._compiled:
            rules: dict[str, list[Size | None]] = {name: [None] * others[name].ndim for name, _, _ in kind}
            lengths, room = [Size(2, MAX_SIZE) for _ in labels], Size(_LEAST_ROOM, MAX_SIZE, _LEAST_ROOM)
            for name, axis, index in kind:
                rules[name][axis] = lengths[index]
            for cache in self._caching.caches:
                rules[cache.past] = [room if axis == cache.axis else None for axis in range(rooms[cache.past].ndim)]
            rules[_LENGTH] = [Size(_MARGIN, MAX_SIZE), None]
            self._compiled.setdefault(kind, self._whole.sharing_constants(self._function, rules))
        return self._compiled[kind]


def _is_on_gpu(value: Any) -> bool:
    """And known to no other wgpu-py code."""
    return type(value) is Array and type(value._storage) is Storage and not value._storage.shared
