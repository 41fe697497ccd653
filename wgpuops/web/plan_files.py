"""Plans a graph for any browser, and writes the plan out as what assets/runner.js reads."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from wgpuops.graph import Constant, Graph, plan
from wgpuops.graph.planning import bound_slots
from wgpuops.kernels.running import KERNEL
from wgpuops.ops.lowering.templates import overridable
from wgpuops.ops.node import Node
from wgpuops.ops.view import View
from wgpuops.runtime import Capabilities, DeviceError, Launch
from wgpuops.runtime.binder import EMPTY_BINDING_BYTES
from wgpuops.runtime.launch import Shader
from wgpuops.sizes import round_up
from wgpuops.web.constants import without_unread_data
from wgpuops.web.recording import Recording
from wgpuops.web.shaders import features_of, for_browsers

PLAN_VERSION = 1
# Some static hosts refuse files over 25 MiB.
SHARD_BYTES = 16 << 20
# Past this many, the variants of each library kernel share a file, where they compress to a third of their size apart.
MAX_SEPARATE_SHADERS = 12
SHADER_SEPARATOR = "\n// ======== Another shader starts here. ========\n\n"
LIMITS = Capabilities()

Files = dict[str, bytes]
Json = dict[str, Any]


def plan_files(recording: Recording, *, specialise: bool = True) -> tuple[Json, Files]:
    """The plan, and the shaders and weights that it names."""
    try:
        planned = plan(_with_features_allowed(without_unread_data(recording.graph)), LIMITS)
    except DeviceError as error:
        raise DeviceError(f"export: this does not fit what every browser offers: {error}") from error
    specialise &= planned.is_worth_specialising
    tables = _Tables(planned.sizes)
    setup = tables.commands(planned.setup, specialise=False)
    launches = tables.commands(planned.launches, specialise=specialise)
    files: Files = {}
    kernels = [shader for shader in tables.shaders if not shader.trusted]
    described = {
        "version": PLAN_VERSION,
        "features": sorted({feature for shader in kernels for feature in features_of(shader.source)}),
        "inputs": ports(recording.input_names, planned.inputs, buffers=True),
        "outputs": ports(recording.output_names, planned.outputs, buffers=True),
        "buffers": tables.buffers,
        "weights": list(_shards(planned.constants, files)),
        "shaders": _shader_files(list(tables.shaders), files),
        "pipelines": tables.pipelines,
        "setup": setup,
        "spent": sorted(bound_slots(planned.setup) - planned.resident),
        "launches": launches,
    }
    return described, files


def ports(names: Sequence[str], views: Sequence[View], *, buffers: bool = False) -> list[Json]:
    return [
        {"name": name, "dtype": view.dtype.name, "shape": view.shape} | ({"buffer": view.slot} if buffers else {})
        for name, view in zip(names, views, strict=True)
    ]


def as_json(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":"), allow_nan=False).encode()


def add_file(files: Files, stem: str, suffix: str, data: bytes) -> Json:
    """The name holds a digest, so that no cache can mix the files of two exports."""
    name = f"{stem}-{hashlib.sha256(data).hexdigest()[:10]}{suffix}"
    files[name] = data
    return {"file": name, "bytes": len(data)}


def _with_features_allowed(graph: Graph) -> Graph:
    """Library ops do without optional features, but a Kernel may ask the browser for them."""

    def allowed(node: Node) -> Node:
        dispatch = replace(node.attributes["dispatch"], features=())
        return node._replace(attributes={**node.attributes, "dispatch": dispatch})

    return replace(graph, nodes=tuple(allowed(node) if node.op is KERNEL else node for node in graph.nodes))


class _Tables:
    """The buffers, shaders and pipelines that launches refer to by index."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self.buffers = [max(round_up(size, 16), 16) for size in sizes]
        self.shaders: dict[Shader, int] = {}
        self.pipelines: list[Json] = []
        self._pipeline_indices: dict[bytes, int] = {}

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
        ranges = [
            (each.slot, each.offset, round_up(each.size, 4)) if each.size else self._stand_in()
            for each in launch.bindings
        ]
        command = {"pipeline": self._pipeline(launch, constants), "ranges": ranges, "grid": launch.grid}
        if launch.params:
            padded = launch.params.ljust(round_up(len(launch.params), 16), b"\0")
            command["params"] = np.frombuffer(padded, "<u4").tolist()
        return command

    def _stand_in(self) -> tuple[int, int, int]:
        """WebGPU binds neither zero bytes nor one writable range twice."""
        self.buffers.append(EMPTY_BINDING_BYTES)
        return len(self.buffers) - 1, 0, EMPTY_BINDING_BYTES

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
        file = add_file(files, f"shaders/{stem}", ".wgsl", text.encode())
        places |= {shader: file | {"part": part} if len(group) > 1 else file for part, shader in enumerate(group)}
    return [places[shader] for shader in shaders]


def _shards(constants: Mapping[int, Constant], files: Files) -> Iterator[Json]:
    """The constants end to end, cut into files. Each piece of a file is (buffer, offset in the buffer, bytes)."""
    data = bytearray()
    pieces: list[tuple[int, int, int]] = []
    for slot, constant in constants.items():
        whole, offset = constant.data(), 0
        while offset < whole.size:
            part = whole[offset : offset + SHARD_BYTES - len(data)]
            pieces.append((slot, offset, round_up(part.size, 4)))
            data += part.data
            data += bytes(-part.size % 4)
            offset += part.size
            if len(data) == SHARD_BYTES:
                yield add_file(files, "weights", ".bin", bytes(data)) | {"pieces": pieces}
                data, pieces = bytearray(), []
    if data:
        yield add_file(files, "weights", ".bin", bytes(data)) | {"pieces": pieces}
