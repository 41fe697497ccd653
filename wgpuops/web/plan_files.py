"""Plans a graph for any browser, and writes the plan out as what assets/runner.js reads."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from wgpuops.graph import Graph, Plan, plan
from wgpuops.graph.planning import bound_slots
from wgpuops.kernels.running import KERNEL
from wgpuops.ops.lowering.templates import overridable
from wgpuops.ops.node import Node
from wgpuops.ops.view import View
from wgpuops.runtime import Capabilities, DeviceError, Launch
from wgpuops.runtime.binder import EMPTY_BINDING_BYTES
from wgpuops.runtime.launch import FAULT_BYTES, FAULT_SLOT, Binding, Shader
from wgpuops.sizes import round_up
from wgpuops.web.constants import without_unread_data
from wgpuops.web.files import File, Files, Json, add_file, as_json
from wgpuops.web.recording import Recording
from wgpuops.web.shaders import features_of, for_browsers
from wgpuops.web.weights import Weights

PLAN_VERSION = 2
# Past this many, the variants of each library kernel share a file, where they compress to a third of their size apart.
MAX_SEPARATE_SHADERS = 12
SHADER_SEPARATOR = "\n// ======== Another shader starts here. ========\n\n"
LIMITS = Capabilities()


def plan_files(recording: Recording, *, specialise: bool = True) -> tuple[Json, Files]:
    """The plan, and the shaders and weights that it names."""
    try:
        planned = plan(_with_features_allowed(without_unread_data(recording.graph)), LIMITS)
    except DeviceError as error:
        raise DeviceError(f"export: this does not fit what every browser offers: {error}") from error
    specialise &= planned.is_worth_specialising
    files: Files = {}
    weights = Weights()
    tables = _Tables(planned, weights)
    setup = tables.commands(planned.setup, specialise=False)
    last_uses = {slot: index for index, launch in enumerate(planned.setup) for slot in bound_slots([launch])}
    for slot in sorted(last_uses.keys() - planned.resident):
        setup[last_uses[slot]].setdefault("frees", []).append(slot)
    launches = tables.commands(planned.launches, specialise=specialise)
    kernels = [shader for shader in tables.shaders if not shader.trusted]
    described = {
        "version": PLAN_VERSION,
        "features": sorted({feature for shader in kernels for feature in features_of(shader.source)}),
        "inputs": ports(recording.input_names, planned.inputs, buffers=True),
        "outputs": ports(recording.output_names, planned.outputs, buffers=True),
        "weights": weights.shards(files),
        "buffers": tables.buffers,
        "fills": tables.fills,
        "state": tables.state,
        "faults": {each.fault.code: each.fault for each in (*planned.setup, *planned.launches) if each.fault},
        "record": tables.record,
        "shaders": _shader_files(list(tables.shaders), files),
        "pipelines": tables.pipelines,
        "setup": setup,
        "launches": launches,
    }
    return described, files


def ports(names: Sequence[str], views: Sequence[View], *, buffers: bool = False) -> list[Json]:
    return [
        {"name": name, "dtype": view.dtype.name, "shape": view.shape} | ({"buffer": view.slot} if buffers else {})
        for name, view in zip(names, views, strict=True)
    ]


def _with_features_allowed(graph: Graph) -> Graph:
    """Library ops do without optional features, but a Kernel may ask the browser for them."""

    def allowed(node: Node) -> Node:
        dispatch = replace(node.attributes["dispatch"], features=())
        return node._replace(attributes={**node.attributes, "dispatch": dispatch})

    return replace(graph, nodes=tuple(allowed(node) if node.op is KERNEL else node for node in graph.nodes))


class _Tables:
    """The buffers, shaders and pipelines that launches refer to by index."""

    def __init__(self, planned: Plan, weights: Weights) -> None:
        self.buffers = [max(round_up(size, 16), 16) for size in planned.sizes]
        # (buffer, start among the weights, bytes)
        self.fills: list[tuple[int, int, int]] = []
        # Each buffer that calls change, and the one that keeps its first value unless that is zeros.
        self.state: list[tuple[int, int | None]] = []
        # Where shaders report a fault.
        self.record: int | None = None
        self.shaders: dict[Shader, int] = {}
        self.pipelines: list[Json] = []
        self._pipeline_indices: dict[bytes, int] = {}
        for slot, constant in planned.constants.items():
            filled = None
            if (start := weights.place(constant)) is not None:
                filled = self._new_buffer(self.buffers[slot]) if slot in planned.changed else slot
                self.fills.append((filled, start, round_up(constant.nbytes, 4)))
            if slot in planned.changed:
                self.state.append((slot, filled))

    def commands(self, launches: Sequence[Launch], *, specialise: bool) -> list[Json]:
        commands, work = [], 0
        for launch in launches:
            command = self._command(*(overridable(launch) if specialise else (launch, {})))
            if work and work + launch.work > LIMITS.max_work:
                command["flush"], work = True, 0
            work += launch.work
            commands.append(command)
        return commands

    def _command(self, launch: Launch, constants: dict[str, int]) -> Json:
        ranges = list(map(self._range, launch.bindings))
        command = {"pipeline": self._pipeline(launch, constants), "ranges": ranges, "grid": launch.grid}
        if launch.params:
            command["params"] = list(launch.words)
        return command

    def _range(self, binding: Binding) -> tuple[int, int, int]:
        if binding.slot == FAULT_SLOT:
            self.record = self.record or self._new_buffer(FAULT_BYTES)
            return self.record, 0, FAULT_BYTES
        if not binding.size:  # WebGPU binds neither zero bytes nor one writable range twice.
            return self._new_buffer(EMPTY_BINDING_BYTES), 0, EMPTY_BINDING_BYTES
        return binding.slot, binding.offset, round_up(binding.size, 4)

    def _new_buffer(self, nbytes: int) -> int:
        self.buffers.append(nbytes)
        return len(self.buffers) - 1

    def _pipeline(self, launch: Launch, constants: dict[str, int]) -> int:
        storage = ["storage" if each.writable else "read-only-storage" for each in launch.bindings]
        pipeline = {
            "shader": self.shaders.setdefault(launch.shader, len(self.shaders)),
            "entryPoint": launch.shader.entry_point,
            "bindings": storage + ["uniform"] * bool(launch.params),
            "constants": constants,
        }
        index = self._pipeline_indices.setdefault(as_json(pipeline), len(self.pipelines))
        if index == len(self.pipelines):
            self.pipelines.append(pipeline)
        return index


def _shader_files(shaders: Sequence[Shader], files: Files) -> list[Json]:
    """Where each shader is: a file, and which `part` of it if the file holds several."""
    groups: defaultdict[object, list[Shader]] = defaultdict(list)
    for shader in shaders:
        groups[shader.label if shader.trusted and len(shaders) > MAX_SEPARATE_SHADERS else shader].append(shader)
    places: dict[Shader, Json] = {}
    for group in groups.values():
        stem = re.sub(r"\W+", "_", group[0].label, flags=re.ASCII).strip("_")[:40].lower() or "kernel"
        text = SHADER_SEPARATOR.join(each.source if each.trusted else for_browsers(each.source) for each in group)
        file = add_file(files, f"shaders/{stem}", ".wgsl", File.of(text.encode()))
        places |= {shader: file | {"part": part} if len(group) > 1 else file for part, shader in enumerate(group)}
    return [places[shader] for shader in shaders]
