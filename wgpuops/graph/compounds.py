"""Steps that a kernel runs as one, beyond the epilogues of `fuse`. They spare dispatches with almost nothing to do."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from wgpuops.graph.fusion import FusedStep
from wgpuops.graph.graphs import Graph
from wgpuops.ops.lowering.builder import Builder
from wgpuops.ops.lowering.shader import bound_range
from wgpuops.ops.view import View
from wgpuops.runtime import Capabilities
from wgpuops.sizes import exceeds


class Compound(Protocol):
    @property
    def positions(self) -> tuple[int, ...]:
        """Of the steps that it stands for, in order. It runs where the last did."""

    def lower(self, builder: Builder) -> None: ...


@dataclass(frozen=True, eq=False)
class CompoundStep(FusedStep):
    """It has the sink and anchor of the last of its `parts`."""

    parts: tuple[FusedStep, ...]
    compound: Compound

    def lower_fused(self, builder: Builder) -> None:
        self.compound.lower(builder)

    def lower_apart(self, builder: Builder) -> None:
        for part in self.parts:
            builder.adopt(part.lower(builder.capabilities, builder.next_slot, {}))


class Schedule:
    """Steps by position, and what may move among them."""

    def __init__(self, steps: Sequence[FusedStep], graph: Graph, limits: Capabilities) -> None:
        self.steps, self.limits = steps, limits
        self._changed = {view.slot for step in steps for view in step.nodes[-1].overwritten}
        self._stored, self._varying = self._changed.union(view.slot for view in graph.outputs), graph.varying
        self.readers: defaultdict[int, list[int]] = defaultdict(list)
        self.writers: defaultdict[int, list[int]] = defaultdict(list)
        for position, step in enumerate(steps):
            for slot in {view.slot for view in step.reads}:
                self.readers[slot].append(position)
            for slot in _written(step):
                self.writers[slot].append(position)

    def maker(self, view: View, readers: Iterable[int] | None = None) -> int | None:
        """The step that computes an intermediate value at each call, which only `readers` may read."""
        if view.slot in self._stored or view.slot not in self._varying or not self.writers[view.slot]:
            return None
        return self.writers[view.slot][0] if readers is None or set(self.readers[view.slot]) <= set(readers) else None

    def can_move(self, positions: Sequence[int]) -> bool:
        """Whether all can run where the last does, and pass no write of what they read nor use of what they write."""
        for position in positions:
            passed = [other for view in self.steps[position].reads for other in self.writers[view.slot]]
            for slot in _written(self.steps[position]) & self._changed:
                passed += self.readers[slot] + self.writers[slot]
            if any(position < other < positions[-1] and other not in positions for other in passed):
                return False
        return True

    def can_bind(self, read: Sequence[View], written: Sequence[View]) -> bool:
        """WebGPU lets no dispatch bind one buffer both ways, nor write through two bindings that overlap."""
        if not {view.slot for view in read}.isdisjoint(view.slot for view in written):
            return False
        ranges = [(view.slot, *bound_range(view, self.limits)) for view in (*written, *read)]
        for index, (slot, start, size) in enumerate(ranges[: len(written)]):
            for other, first, count in ranges[:index]:
                if slot == other and start < first + count and first < start + size:
                    return False
        return not any(exceeds(size, self.limits.max_binding_bytes) for *_, size in ranges)

    def with_compounds(self, compounds: Sequence[Compound]) -> list[FusedStep]:
        taken = {position for compound in compounds for position in compound.positions}
        steps = {position: step for position, step in enumerate(self.steps) if position not in taken}
        for compound in compounds:
            parts = tuple(self.steps[position] for position in compound.positions)
            nodes = tuple(node for part in parts for node in part.nodes)
            steps[compound.positions[-1]] = CompoundStep(nodes, parts[-1].sink, parts[-1].anchor, parts, compound)
        return [steps[position] for position in sorted(steps)]


def _written(step: FusedStep) -> set[int]:
    return {step.output.slot, *(view.slot for view in step.nodes[-1].overwritten)}
