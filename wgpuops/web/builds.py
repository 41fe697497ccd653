"""Describes a build: the buffers and launches for one kind of GPU, with a case for each range of sizes."""

from collections.abc import Mapping, Sequence

from wgpuops.graph import Plan
from wgpuops.graph.planning import bound_slots
from wgpuops.runtime import Binding, Launch
from wgpuops.runtime.binder import EMPTY_BINDING_BYTES
from wgpuops.runtime.launch import FAULT_BYTES, FAULT_SLOT
from wgpuops.sizes import round_up, varies
from wgpuops.web.files import Json
from wgpuops.web.pipelines import Pipelines
from wgpuops.web.weights import Weights


def describe_build(plans: Sequence[Plan], starts: Mapping[int, int], weights: Weights, pipelines: Pipelines) -> Json:
    """The plans number their buffers alike. `starts` says where in its constant a buffer that is a part begins."""
    first, tables = plans[0], _Tables(plans, pipelines)
    fills, state = [], []
    for slot, constant in first.constants.items():
        filled, offset = None, starts.get(slot, 0)
        if (start := weights.place(constant)) is not None:
            filled = tables.new_buffer(first.sizes[slot]) if slot in first.changed else slot
            fills.append((filled, start + offset, round_up(min(first.sizes[slot], constant.nbytes - offset), 4)))
        if slot in first.changed:
            state.append((slot, filled))

    setup = [tables.command(launch, specialise=False) for launch in first.setup]
    last_uses = {slot: index for index, launch in enumerate(first.setup) for slot in bound_slots([launch])}
    for slot in sorted(last_uses.keys() - {slot for each in plans for slot in each.resident}):
        setup[last_uses[slot]].setdefault("frees", []).append(slot)
    cases = list(map(tables.case, plans))
    return {
        # The bytes of each; null where the cases say.
        "buffers": tables.buffers,
        "inputs": [view.slot for view in first.inputs],
        "outputs": [view.slot for view in first.outputs],
        # (buffer, start among the weights, bytes)
        "fills": fills,
        # Each buffer that calls change, and the one that keeps its first value unless that is zeros.
        "state": state,
        # Where shaders report a fault.
        "record": tables.record,
        "setup": setup,
        "cases": cases,
    }


def fixed(numbers: Sequence[object]) -> int | None:
    """What each plan has in one place, if that is always the same number."""
    return numbers[0] if isinstance(numbers[0], int) and len(set(numbers)) == 1 else None


class _Tables:
    def __init__(self, plans: Sequence[Plan], pipelines: Pipelines) -> None:
        self.buffers: list[int | None] = [fixed(sizes) for sizes in zip(*(each.sizes for each in plans), strict=True)]
        self.record: int | None = None
        self._pipelines = pipelines

    def new_buffer(self, nbytes: int) -> int:
        self.buffers.append(nbytes)
        return len(self.buffers) - 1

    def case(self, plan: Plan) -> Json:
        specialise = plan.is_worth_specialising
        return {
            "steps": plan.formulas.steps if plan.formulas else (),
            "guards": plan.formulas.guards if plan.formulas else (),
            "buffers": [(slot, size) for slot, size in enumerate(plan.sizes) if self.buffers[slot] is None],
            "shapes": [view.shape for view in plan.outputs],
            "launches": [self.command(launch, specialise=specialise) for launch in plan.launches],
        }

    def command(self, launch: Launch, *, specialise: bool) -> Json:
        pipeline, launch = self._pipelines.add(launch, specialise=specialise)
        command: Json = {"pipeline": pipeline, "ranges": list(map(self._range, launch.bindings)), "grid": launch.grid}
        if launch.params:
            command["params"] = launch.words
        # The library's shaders never ask how long a buffer is, so they may be given more of it.
        if launch.shader.trusted and varies(launch.bindings) and len(bound_slots([launch])) == len(launch.bindings):
            command["loose"] = True
        if launch.flops:
            command["flops"] = launch.flops
        return command

    def _range(self, binding: Binding) -> tuple[int, int, int]:
        if binding.slot == FAULT_SLOT:
            self.record = self.record or self.new_buffer(FAULT_BYTES)
            return self.record, 0, FAULT_BYTES
        if binding.size == 0:  # WebGPU binds neither zero bytes nor one writable range twice.
            return self.new_buffer(EMPTY_BINDING_BYTES), 0, EMPTY_BINDING_BYTES
        return binding.slot, binding.offset, binding.size
