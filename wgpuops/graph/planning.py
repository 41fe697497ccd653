"""Turns a graph into launches over numbered buffers: plain data that a device or a browser can replay."""

import hashlib
import itertools
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from wgpuops.graph.attention_compounds import attention_compounds
from wgpuops.graph.compounds import Schedule
from wgpuops.graph.fusion import FusedStep
from wgpuops.graph.given_indices import GivenIndices
from wgpuops.graph.graphs import Constant, Graph, Returned
from wgpuops.graph.joining import fuse_with_joins
from wgpuops.graph.row_compounds import row_compounds
from wgpuops.graph.siblings import with_siblings_merged
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.templates import specialised
from wgpuops.ops.view import View
from wgpuops.runtime import Capabilities, DeviceError, Launch
from wgpuops.runtime.launch import FAULT_SLOT
from wgpuops.sizes import Formulas, evaluated, greatest, typical, varies
from wgpuops.sizes.writing import written

# A larger plan would spend longer compiling a shader for each launch than that could ever save.
MAX_SPECIALISED = 256


class Origin(NamedTuple):
    """The ops that a launch belongs to, and the shape of their result."""

    ops: str
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Plan:
    """Fill the constants and run `setup` once; then, for each call, fill the inputs and run `launches`.

    Every slot is an index into `sizes`. Buffers must be allocated in multiples of 16 bytes, and need not be zeroed.
    """

    sizes: tuple[int, ...]
    inputs: tuple[View, ...]
    outputs: tuple[View, ...]
    constants: dict[int, Constant]
    setup: tuple[Launch, ...]
    launches: tuple[Launch, ...]
    origins: tuple[Origin, ...]
    # The inputs and constants that each call writes in place.
    changed: tuple[int, ...] = ()
    returned: tuple[Returned, ...] = ()
    indices: tuple[GivenIndices, ...] = ()
    # In a plan for many sizes, these give each number that is a `Computed`. The setup has none.
    formulas: Formulas | None = None
    traced_at: tuple[int, ...] = ()

    def at(self, sizes: Sequence[int]) -> "Plan | None":
        """The plan for just these sizes, if it serves them."""
        values = self.formulas.values(sizes) if self.formulas else []
        return None if values is None else evaluated(replace(self, formulas=None), values)

    @property
    def resident(self) -> set[int]:
        """The constants and results of `setup` that calls read. The others can be freed once it has run."""
        return bound_slots(self.launches) & (self.constants.keys() | bound_slots(self.setup))

    @property
    def scratch(self) -> set[int]:
        """The buffers that hold a call's intermediate values."""
        return bound_slots(self.launches) - self.resident - {view.slot for view in (*self.inputs, *self.outputs)}

    @property
    def is_worth_specialising(self) -> bool:
        return len({(launch.shader, launch.words) for launch in self.launches}) <= MAX_SPECIALISED

    def specialised(self) -> "Plan":
        """The same plan with each call's shapes and strides written into its shaders."""
        if not self.is_worth_specialising:
            return self
        return replace(self, launches=tuple(map(specialised, self.launches)))


def bound_slots(launches: Iterable[Launch]) -> set[int]:
    return {binding.slot for launch in launches for binding in launch.bindings} - {FAULT_SLOT}


def written_slots(launch: Launch) -> set[int]:
    return {binding.slot for binding in launch.bindings if binding.writable} - {FAULT_SLOT}


def recipe(launch: Launch) -> tuple[object, ...]:
    """All that a launch does, apart from which buffers it does it to."""
    return launch.shader, launch.packed, launch.grid, [binding[1:] for binding in launch.bindings]


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def renumbered(launch: Launch, slots: Mapping[int, int]) -> Launch:
    return replace(
        launch, bindings=tuple([each._replace(slot=slots.get(each.slot, each.slot)) for each in launch.bindings])
    )


def plan(
    graph: Graph,
    limits: Capabilities,
    choose: Callable[[list[FusedStep]], list[dict[str, str]]] | None = None,
    *,
    on_lowered: Callable[[list[Launch]], None] = lambda launches: None,
    indices: tuple[GivenIndices, ...] = (),
) -> Plan:
    """`choose` is a tuner: for each step, it names the candidates to use in place of the defaults.

    `on_lowered` is given each distinct step's launches as soon as they are known, in the graph's own slots.
    `indices` are only passed on, with formulas for their sizes.
    """
    graph = with_siblings_merged(graph, limits)
    schedule = Schedule(fuse_with_joins(graph, limits), graph, limits)
    steps = schedule.with_compounds([*row_compounds(schedule), *attention_compounds(schedule)])
    sizes = list(graph.sizes)
    # Lowering an array of terabytes would take minutes.
    _expect_to_fit([sizes[step.output.slot] for step in steps], limits)
    choices = choose(typical(steps) if graph.scope else steps) if choose else [{}] * len(steps)
    origins = _lowered(steps, choices, limits, sizes, on_lowered)

    ends = [view.slot for view in (*graph.inputs, *graph.outputs)]
    varying = set(graph.live.union(ends))
    if graph.scope:
        varying.update(slot for slot, size in enumerate(sizes) if varies(size))
        varying.update(slot for launch in origins if varies(launch) for slot in written_slots(launch))
    setup, launches = split_setup(list(origins), varying)
    own = list(dict.fromkeys([*ends, *sorted(bound_slots(setup) | (bound_slots(launches) & graph.constants.keys()))]))
    given = {view.slot for view in graph.inputs}.union(graph.constants)
    slots_by_buffer = [[slot] for slot in own] + _share_buffers(launches, typical(sizes), set(own))
    buffer_of = {slot: buffer for buffer, shared in enumerate(slots_by_buffer) for slot in shared}
    buffer_sizes = tuple(greatest(*(sizes[slot] for slot in shared)) for shared in slots_by_buffer)
    _expect_to_fit([sizes[slot] for slot in buffer_of], limits)
    planned = Plan(
        sizes=buffer_sizes,
        inputs=tuple(view._replace(slot=buffer_of[view.slot]) for view in graph.inputs),
        outputs=tuple(view._replace(slot=buffer_of[view.slot]) for view in graph.outputs),
        constants={buffer_of[slot]: each for slot, each in graph.constants.items() if slot in buffer_of},
        setup=tuple(renumbered(launch, buffer_of) for launch in setup),
        launches=tuple(renumbered(launch, buffer_of) for launch in launches),
        origins=tuple(origins[launch] for launch in launches),
        changed=tuple(buffer_of[slot] for slot in own if slot in graph.written and slot in given),
        returned=graph.returned,
        indices=indices,
    )
    if graph.scope is None:
        return planned
    planned, formulas = written(graph.scope, planned)
    return replace(planned, formulas=formulas, traced_at=tuple(size.value for size in graph.scope.sizes))


def _lowered(
    steps: Sequence[FusedStep],
    choices: Sequence[Mapping[str, str]],
    limits: Capabilities,
    sizes: list[int],
    on_lowered: Callable[[list[Launch]], None],
) -> dict[Launch, Origin]:
    """Appends the scratch buffers to `sizes`. A layer that repeats is lowered once."""
    origins: dict[Launch, Origin] = {}
    known: dict[Hashable, tuple[Builder, list[int]]] = {}
    for step, chosen in zip(steps, choices, strict=True):
        form, slots = step.anonymous()
        if (found := known.get(key := (form, *chosen.items()))) is None:
            found = known[key] = step.lower(limits, len(sizes), chosen), slots
            on_lowered(found[0].launches)
        builder, first_slots = found
        moved = dict(zip(first_slots, slots, strict=True)) | dict(zip(builder.sizes, itertools.count(len(sizes))))
        sizes += builder.sizes.values()
        origins |= {renumbered(launch, moved): Origin(step.name, step.output.shape) for launch in builder.launches}
    return origins


def _expect_to_fit(sizes: Sequence[int], limits: Capabilities) -> None:
    if any(size > limits.max_buffer_bytes for size in sizes):
        largest = max(typical(sizes))
        raise DeviceError(
            f"compile: an array needs {largest:,} bytes, and the device's largest buffer is {limits.max_buffer_bytes:,}"
        )


def split_setup(launches: Sequence[Launch], varying: Iterable[int]) -> tuple[list[Launch], list[Launch]]:
    """The launches that can run once beforehand, such as folding and packing weights, and those for each call."""
    varying = set(varying)
    while True:
        count = len(varying)
        setup: list[Launch] = []
        each_call: list[Launch] = []
        read_by_calls: set[int] = set()
        for launch in launches:
            bound, changed = bound_slots([launch]), written_slots(launch)
            if bound.isdisjoint(varying) and changed.isdisjoint(read_by_calls):
                setup.append(launch)
            else:
                each_call.append(launch)
                varying |= changed
                read_by_calls |= bound
        # A buffer that turned out to vary takes its earlier writers with it.
        if len(varying) == count:
            return setup, each_call


def _share_buffers(launches: Sequence[Launch], sizes: Sequence[int], excluded: set[int]) -> list[list[int]]:
    """Groups of slots that are never alive together, the largest first in each.

    They cannot be ranges of one arena: WebGPU refuses a buffer that one dispatch both reads and writes.
    """
    first: dict[int, int] = {}
    lifetimes: dict[int, int] = {}
    for time, launch in enumerate(launches):
        for slot in bound_slots([launch]) - excluded:
            # One bit for each launch from the first use to the last.
            lifetimes[slot] = (2 << time) - (1 << first.setdefault(slot, time))
    groups: list[list[int]] = []
    taken: list[int] = []
    for slot in sorted(lifetimes, key=lambda slot: (-sizes[slot], slot)):
        index = next((index for index, busy in enumerate(taken) if not busy & lifetimes[slot]), len(groups))
        if index == len(groups):
            groups.append([])
            taken.append(0)
        groups[index].append(slot)
        taken[index] |= lifetimes[slot]
    return groups
