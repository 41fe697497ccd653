"""Runs a plan for many sizes as quickly as one for a single size.

A room is a replay whose buffers, bindings and grids are large enough for sizes of about one scale. The library's
shaders ignore the surplus, so a call only rewrites one uniform buffer, and can be encoded before its sizes are known.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wgpuops.graph.executable import Executable
from wgpuops.runtime import MAX_GRID, Binding, Launch, Storage
from wgpuops.runtime.binder import PARAMS_ALIGNMENT
from wgpuops.runtime.device import as_bytes
from wgpuops.runtime.launch import VARYING_COLUMNS, WORK_PER_BYTE
from wgpuops.runtime.replay import MAX_READBACK_BYTES, Replay
from wgpuops.sizes import Computed, evaluated, next_power_of_two, round_up, varies

# Up to this many bytes a room may be twice what a call needs, and beyond it a quarter more.
_LARGE_BYTES = 16 << 20
# After each run of this many calls, memory that none of them came near needing is given up.
CALLS_BETWEEN_SWEEPS = 64
_WORTH_SWEEPING_BYTES = 1 << 20
# For a rough estimate of a call's time.
_CALL_SECONDS, _LAUNCH_SECONDS, _WORK_PER_THREAD_SECOND = 1e-4, 5e-6, 1e8


def _indices(numbers: Iterable[object]) -> list[int]:
    return [each.index for each in numbers if isinstance(each, Computed)]


def _total(numbers: Sequence[int]) -> tuple[int, list[int]]:
    """The sum of those that are fixed, and where to find the others."""
    return sum(each for each in numbers if not varies(each)), _indices(numbers)


class Stretch:
    """Which of a plan's numbers a room must hold, and where the others go in its uniform buffer."""

    def __init__(self, plan: Executable) -> None:
        assert plan.formulas is not None
        self.plan, self.formulas = plan, plan.formulas
        # An input that is written, such as a cache, is likely to come again and keep its size while others change.
        launches, ends = plan.launches, {*plan.inputs, *(slot for slot, _ in plan.outputs)}.difference(plan.changed)
        # A user's kernel can see its grid and the lengths of its arrays.
        self.rigid = [
            index
            for index, launch in enumerate(launches)
            if varies([each.offset for each in launch.bindings] if launch.shader.trusted else launch)
        ]
        self.at_ends = [index for index, each in enumerate(launches) if any(b.slot in ends for b in each.bindings)]
        numbers = [(each.flops, *each.grid, *(binding.size for binding in each.bindings)) for each in launches]
        self.needs = sorted(set(_indices(chain(plan.sizes, *numbers))))
        self.is_rows = np.isin(self.needs, _indices(launch.grid[1] for launch in launches))

        # Launches with equal parameters share a block.
        blocks = dict.fromkeys(launch.words for launch in launches if varies(launch.params))
        words: list[Any] = []
        offsets: dict[tuple[int, ...], int] = {}
        for block in blocks:
            offsets[block] = 4 * len(words)
            words += [*block, *[0] * (-len(block) % (PARAMS_ALIGNMENT // 4))]
        self.offsets = [offsets.get(launch.words) for launch in launches]
        self.places = np.array([place for place, word in enumerate(words) if type(word) is Computed], np.intp)
        self.sources, self.picks = np.unique(np.array(_indices(words), int), return_inverse=True)
        self.uniform = np.array([0 if type(word) is Computed else word for word in words] or [0] * 4, np.uint32)

        self.buffer_indices = _indices(plan.sizes)
        self.bound = _total([binding.size for launch in launches for binding in launch.bindings])
        self.flops = _total([launch.flops for launch in launches])


class Fit:
    """A plan for many sizes, at those of one call."""

    def __init__(self, stretch: Stretch, values: list[Any]) -> None:
        plan = stretch.plan
        self.stretch = stretch
        self.values = values
        self.executable = plan.at(values)
        self.needs = np.array([values[index] for index in stretch.needs], np.float64)
        self.words = np.array([values[index] & 0xFFFFFFFF for index in stretch.sources.tolist()], np.uint32)
        self.outputs = {slot: evaluated(plan.sizes[slot], values) for slot, _ in plan.outputs}
        self.nbytes = max(sum(values[index] for index in stretch.buffer_indices), 1)
        top = next_power_of_two(self.nbytes)
        self.scale = top if top <= _LARGE_BYTES else round_up(self.nbytes, top // 8)
        flops, moved = (
            fixed + sum(map(values.__getitem__, indices)) for fixed, indices in (stretch.flops, stretch.bound)
        )
        busy = max(flops, WORK_PER_BYTE * moved) / _WORK_PER_THREAD_SECOND / plan.device.capabilities.parallel_threads
        self.seconds: float = _CALL_SECONDS + _LAUNCH_SECONDS * len(plan.launches) + busy

    @cached_property
    def exact(self) -> dict[int, Launch]:
        """The launches that have no surplus when they work on the caller's own arrays."""
        launches = self.stretch.plan.launches
        return {
            index: evaluated(launches[index], self.values) for index in {*self.stretch.rigid, *self.stretch.at_ends}
        }


class Room(Replay):
    max_readback_bytes = 2 * MAX_READBACK_BYTES

    def __init__(self, fit: Fit, holds: NDArray[Any], others: Sequence["Room"]) -> None:
        """It borrows the scratch buffers of the smallest of the `others` that has large enough ones."""
        stretch, plan = fit.stretch, fit.stretch.plan
        device, limits = plan.device, plan.device.capabilities
        self.holds, self.made_for = holds, fit.needs
        values = list(fit.values)
        for index, value in zip(stretch.needs, holds.tolist(), strict=True):
            values[index] = int(value)
        sizes = [min(size, limits.max_buffer_bytes) for size in evaluated(plan.sizes, values)]
        lenders = [room for room in others if all(room.scratch[slot].nbytes >= sizes[slot] for slot in plan.scratch)]
        if lenders:
            self.scratch: dict[int, Storage] = min(lenders, key=lambda room: room.nbytes).scratch
        else:
            self.scratch = {slot: device.allocate(sizes[slot]) for slot in plan.scratch}
        self.nbytes: int = sum(each.nbytes for each in self.scratch.values())
        self._uniform, self._words = device.uniforms(stretch.uniform.nbytes), stretch.uniform.copy()
        self._written: NDArray[Any] | None = None

        def roomy(launch: Launch, offset: int | None) -> Launch:
            bindings = []
            for binding in launch.bindings:
                if varies(binding.size):
                    slot, start, size, writable = binding
                    most = min(round_up(sizes[slot], 16) - start, limits.max_binding_bytes // 4 * 4)
                    binding = Binding(slot, start, min(round_up(evaluated(size, values), 4), most), writable)
                bindings.append(binding)
            x, y, z = grid = evaluated(launch.grid, values)
            return replace(
                launch,
                bindings=tuple(bindings),
                grid=grid if grid is launch.grid else (min(x, VARYING_COLUMNS), min(y, MAX_GRID), z),
                flops=evaluated(launch.flops, values),
                params_at=None if offset is None else (len(sizes), offset),
            )

        placed = enumerate(zip(plan.launches, stretch.offsets, strict=True))
        launches = [fit.exact[index] if index in stretch.rigid else roomy(*each) for index, each in placed]
        storages = [self.scratch.get(slot) or plan.resident.get(slot) for slot in range(len(sizes))]
        inputs, outputs = ({slot: sizes[slot] for slot in slots} for slots in (plan.inputs, fit.outputs))
        super().__init__(device, launches, [*storages, self._uniform], inputs, outputs, plan.changed)
        self._can_prepare &= not stretch.rigid
        self._roomy, self._cut_at = self._launches, list[int]()

    def _cut_to(self, inputs: Sequence[Any]) -> None:
        """Bind no more of the inputs that are written than they hold. While their sizes last, so do the bind groups."""
        if (sizes := [inputs[place].nbytes for place, _ in self._written_inputs]) == self._cut_at:
            return
        ends = {slot: round_up(size, 16) for (_, slot), size in zip(self._written_inputs, sizes, strict=True)}

        def cut(each: Binding) -> Binding:
            return each._replace(size=min(each.size, ends[each.slot] - each.offset)) if each.slot in ends else each

        launches = tuple([replace(each, bindings=tuple(map(cut, each.bindings))) for each in self._roomy])
        self._launches, self._commands, self._cut_at = launches, [], sizes

    def run_at(self, fit: Fit, inputs: Sequence[Any]) -> list[Storage | None]:
        live = self._device.open()
        with live.lock:
            self._cut_to(inputs)
            is_prepared = self._is_worth_preparing(inputs)
            if self._written is not fit.words and (is_prepared or len(fit.exact) < len(self._launches)):
                self._written = None
                self._words[fit.stretch.places] = fit.words[fit.stretch.picks]
                live.stream.write(self._uniform.buffer, as_bytes(self._words))
                self._written = fit.words
            if not is_prepared:
                launches = list(self._launches)
                for index, launch in fit.exact.items():
                    launches[index] = launch
                return self._run_directly(launches, self.storages(inputs, fit.outputs))
            storages = self._run_prepared(live, inputs)
            for slot, nbytes in fit.outputs.items():
                storages[slot].nbytes = nbytes  # type: ignore[union-attr]
            return storages


class Rooms:
    """One plan's working memory, which follows the sizes in use."""

    def __init__(self) -> None:
        self._rooms: dict[int, Room] = {}
        self._calls = self._largest = 0

    def room_for(self, fit: Fit) -> Room:
        self._calls, self._largest = self._calls + 1, max(self._largest, fit.scale)
        if self._calls >= CALLS_BETWEEN_SWEEPS:
            most = max(2 * self._largest, _WORTH_SWEEPING_BYTES)
            self._rooms = {scale: room for scale, room in self._rooms.items() if max(scale, room.nbytes) <= most}
            self._calls = self._largest = 0
        room = self._rooms.get(fit.scale)
        if room is not None and (fit.needs <= room.holds).all():
            return room
        growth: Any = fit.scale / fit.nbytes
        if room is not None and room.nbytes <= _LARGE_BYTES:
            # What has grown is a small part of the whole, and may go on growing by a little in each call.
            growth = np.where(fit.needs > room.made_for, 2, growth)
        holds = np.where(fit.stretch.is_rows, np.floor(fit.needs * growth), np.ceil((fit.needs + 1) * growth))
        holds = holds if room is None else np.maximum(holds, room.holds)
        room = Room(fit, holds, list(self._rooms.values()))
        # Large rooms share the newest scratch buffers, so those that are outgrown go.
        self._rooms = {
            scale: other
            for scale, other in self._rooms.items()
            if other.nbytes <= _LARGE_BYTES or other.nbytes > room.nbytes or other.scratch is room.scratch
        }
        self._rooms[fit.scale] = room
        return room
