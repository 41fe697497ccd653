"""A plan on a device, and what it must be told to stay true to its function."""

import copy
import functools
import weakref
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from wgpuops.graph import trees
from wgpuops.graph.given_indices import given_indices
from wgpuops.graph.graphs import Graph
from wgpuops.graph.loading import load_constants
from wgpuops.graph.planning import bound_slots, plan, split_setup
from wgpuops.graph.snapshots import Snapshot
from wgpuops.ops.arrays import Array
from wgpuops.ops.creation import contiguous_now
from wgpuops.ops.lowering.templates import specialised
from wgpuops.ops.view import dense
from wgpuops.runtime import Device, Launch, Storage
from wgpuops.runtime.memory import Watcher
from wgpuops.runtime.pipelines import Compilation
from wgpuops.runtime.replay import Replay
from wgpuops.sizes import evaluated


def _start_compiling(compilation: Compilation, varying: set[int], launches: list[Launch]) -> None:
    """In the forms that the plan will most likely want."""
    setup, each_call = split_setup(launches, varying & bound_slots(launches))
    compilation.start([*setup, *map(specialised, each_call)])


class Executable:
    def __init__(
        self,
        graph: Graph,
        device: Device,
        loaded: "weakref.WeakValueDictionary[str, Storage]",
        tune: bool,
        snapshot: Snapshot | None = None,
        *,
        fast: bool = False,
    ) -> None:
        held = {slot: each.source for slot, each in graph.constants.items() if isinstance(each.source, Storage)}
        if any(held[slot].device is not device for slot in graph.live):
            raise ValueError(f"compile: an array that changes is on another device than the arguments' {device}")
        fixed = [*graph.peeked, *(storage for slot, storage in held.items() if slot not in graph.live)]
        self.snapshot = snapshot
        self._versions = [(weakref.ref(storage), storage.version) for storage in fixed]
        self._watcher = Watcher()
        for storage in fixed:
            self._watcher.watch(storage)
        # Other code may write to a shared buffer at any time.
        self._watcher.has_changed = any(storage.shared for storage in graph.peeked)

        choose, limits = None, replace(device.capabilities, fast=fast)
        if tune:
            from wgpuops.graph.tuning import tune_steps

            choose = functools.partial(tune_steps, graph=graph, device=device, limits=limits)
        with device.compiling() as compilation:
            # The driver compiles while the later steps are lowered and the constants go up.
            start = functools.partial(_start_compiling, compilation, graph.varying)
            planned = plan(graph, limits, choose, on_lowered=start, indices=given_indices(graph)).specialised()
            compilation.settle_on([*planned.setup, *planned.launches])
            for_setup = compilation.finish(planned.setup)
            self.resident = load_constants(planned, device, loaded)
            self._pipelines = [*for_setup, *compilation.finish(planned.launches)]
        self.device = device
        self.launches, self.origins = planned.launches, planned.origins
        self.outputs = [(view.slot, view._replace(slot=0)) for view in planned.outputs]
        self._result, self._returned, self._kept = graph.result, planned.returned, graph.kept
        self.sizes, self.scratch, self.formulas = planned.sizes, planned.scratch, planned.formulas
        self.traced_at = planned.traced_at
        self.inputs = [view.slot for view in planned.inputs]
        given_back = {each.input for each in planned.returned if each.input is not None}
        self._input_views = {position: planned.inputs[position]._replace(slot=0) for position in given_back}

        self.changed = planned.changed
        # A call that writes nothing can leave the checks to the GPU, where they cost no time.
        self._indices = tuple(dict.fromkeys(planned.indices)) if self.changed else ()
        self.closed_over = weakref.WeakSet([*fixed, *held.values()])
        self.state = [held[slot] for slot in graph.state]
        # By position, the inputs that it writes, and the views of each that it returns.
        self.written = [position for position, view in enumerate(graph.inputs) if view.slot in graph.written]
        self.returned_inputs = [(each.input, each.view) for each in planned.returned if each.input is not None]
        self.has_effects = bool(self.changed or self.returned_inputs)
        # If so, a call can start before it is known to be fresh, and the checks cost no time.
        self.is_harmless = not (self.has_effects or self._kept or any(launch.fault for launch in self.launches))

    def at(self, values: Sequence[Any], *, wholly: bool = False) -> "Executable":
        """A plan for many sizes at one call's: enough to take its arguments and give its result, or `wholly`."""
        names = ["_returned", "_input_views", "_indices", "returned_inputs"]
        names += ["launches", "origins", "outputs", "sizes"] * wholly
        sized = copy.copy(self)
        vars(sized).update(evaluated({name: getattr(self, name) for name in names}, values))
        return sized

    def change(self) -> str | None:
        """The name of something that has changed since the trace."""
        if self._watcher.has_changed:
            return "a wo.Array that it closes over"
        return self.snapshot.change() if self.snapshot else None

    def changed_storages(self) -> list[Storage]:
        return [storage for held, version in self._versions if (storage := held()) and storage.version != version]

    def replay(self) -> Replay:
        sizes = self.sizes
        storages = [
            self.device.allocate(size) if slot in self.scratch else self.resident.get(slot)
            for slot, size in enumerate(sizes)
        ]
        inputs, outputs = {slot: sizes[slot] for slot in self.inputs}, {slot: sizes[slot] for slot, _ in self.outputs}
        return Replay(self.device, self.launches, storages, inputs, outputs, self.changed)

    def check_indices(self, inputs: Sequence[Any]) -> None:
        """Raise for an index out of range in one of the inputs that are on the host."""
        try:
            for each in self._indices:
                if isinstance(data := inputs[each.position], np.ndarray):
                    each.check(data)
        except IndexError:
            self.undo_first_use()
            raise

    def undo_first_use(self) -> None:
        """For a plan that will not be run: the arrays that its trace stored would never get their values."""
        if self._kept and self.snapshot:
            self.snapshot.restore()

    def rehearsal(self, replay: Replay, inputs: Sequence[Any]) -> list[Storage | None]:
        """The storages for a call that changes nothing, because it has copies of what it would change."""
        storages = replay.storages(inputs)
        for slot in self.changed:
            if storage := storages[slot]:
                storages[slot] = contiguous_now(Array(storage, dense((storage.nbytes,), np.dtype(np.uint8))))._storage
        return storages

    def result(self, storages: Sequence[Storage | None], inputs: Sequence[Array | None] = ()) -> Any:
        """What the function returns. `inputs` holds each input that it returns a view of."""
        arrays = []
        for view, output, position, storage, is_read_only in self._returned:
            if position is None:
                arrays.append(
                    Array(storage if output is None else storages[self.outputs[output][0]], view, is_read_only)
                )
            elif (given := inputs[position]) is not None:
                is_same = view == self._input_views[position] and not is_read_only
                arrays.append(given if is_same else Array(given._storage, view, is_read_only or given._is_read_only))
        if self._kept:
            for kept, filled in zip(self._kept, arrays[-len(self._kept) :], strict=True):
                kept._storage, kept._view = filled._storage, filled._view
        return trees.unflatten(self._result, iter(arrays))
