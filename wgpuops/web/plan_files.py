"""Plans a graph for browsers, and writes the plans out as what assets/runner.js reads."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from wgpuops.graph import Graph, Plan, cover, plan
from wgpuops.kernels.running import KERNEL
from wgpuops.ops.lowering.arithmetics import BYTES, HALVES
from wgpuops.ops.node import Node
from wgpuops.ops.view import View
from wgpuops.runtime import Capabilities, DeviceError
from wgpuops.sizes import Size
from wgpuops.web.builds import describe_build, fixed
from wgpuops.web.constants import Constants
from wgpuops.web.files import Files, Json
from wgpuops.web.parts import in_parts
from wgpuops.web.pipelines import Pipelines
from wgpuops.web.recording import Recording
from wgpuops.web.weights import Weights

PLAN_VERSION = 2
LIMITS = Capabilities()
# What the GPUs of these makers add to LIMITS; see runtime/families.py. Their shaders suit subgroups of any size.
ROOMY_VENDORS = ("amd", "apple", "nvidia")
ROOMY: Json = {"subgroup_size": 32, "registers": 128, "workgroup_bytes": 32 << 10, "slow_to_clear": False}
# With `precision="fast"`, by the makers whose GPUs have packed arithmetic.
PACKED: Json = {"fast": True, "f16": True, "slow_to_clear": False}
FAST: dict[tuple[str, ...], Json] = {
    ("amd", "nvidia"): PACKED | {"byte_products": True},
    ("apple",): PACKED,
    ("intel",): PACKED | {"byte_products": True},
}
# Shaders index an array's bytes with 32 bits.
MAX_ARRAY_BYTES = 1 << 32


def plan_files(recording: Recording, *, for_reading: bool = False, fast: bool = False) -> tuple[Json, Files]:
    """The plan, and the shaders and weights that it names.

    `for_reading` gives each shader a file of its own and leaves sizes out of it, so that ops share pipelines too.
    """
    constants = Constants()
    planned = [_plans(recording, LIMITS, constants)]
    roomy_limits = _roomy_limits(planned[0][0])
    planned.append(_plans(recording, roomy_limits, constants))
    packed = list(_packed(recording, roomy_limits, constants)) if fast else []
    planned += [each for _, each in packed]
    weights, pipelines = Weights(constants.published), Pipelines(specialises=not for_reading)
    portable, roomy, *quick = (describe_build(plans, starts, weights, pipelines) for plans, starts in planned)
    every_plan = [each for plans, _ in planned for each in plans]
    faults = [launch.fault for each in every_plan for launch in (*each.setup, *each.launches) if launch.fault]
    declared = recording.declared
    inputs = ports(recording.input_names, recording.graph.inputs)
    for (position, axis), index in declared.axes.items():
        inputs[position]["shape"][axis] = [index]
    outputs = ports(recording.output_names, recording.graph.outputs)
    for index, port in enumerate(outputs):
        port["shape"] = list(map(fixed, zip(*(each.outputs[index].shape for each in every_plan), strict=True)))
    needs = {"vendors": ROOMY_VENDORS, "workgroupBytes": ROOMY["workgroup_bytes"]}
    builds = [{"needs": needed} | build for (needed, _), build in zip(packed, quick, strict=True)]
    builds += [portable] if roomy == portable else [{"needs": needs} | roomy, portable]
    files: Files = {}
    described = {
        "version": PLAN_VERSION,
        "features": pipelines.features,
        "sizes": [{"name": name} | range_of(size) for name, size in zip(declared.names, declared.sizes, strict=True)],
        "inputs": inputs,
        "outputs": outputs,
        "faults": {fault.code: fault for fault in faults},
        "maxWork": LIMITS.max_work,
        "weights": weights.shards(files),
        "shaders": pipelines.shader_files(files, apart=for_reading),
        "pipelines": pipelines.table,
        "builds": builds,
    }
    return described, files


def ports(names: Sequence[str], views: Sequence[View]) -> list[Json]:
    return [
        {"name": name, "dtype": view.dtype.name, "shape": list(view.shape)}
        for name, view in zip(names, views, strict=True)
    ]


def range_of(size: Size) -> Json:
    return {"low": size.values[0], "high": size.values[-1], "multipleOf": size.multiple_of}


def _roomy_limits(portable: Sequence[Plan]) -> Capabilities:
    """SwiftShader never finishes compiling a scan with subgroups, so no test in a browser could vouch for one."""
    scans = any(launch.shader.label == "scan" for each in portable for launch in (*each.setup, *each.launches))
    roomy = replace(LIMITS, **ROOMY)
    return replace(roomy, subgroup_size=1) if scans else roomy


def _packed(
    recording: Recording, roomy: Capabilities, constants: Constants
) -> Iterator[tuple[Json, tuple[list[Plan], dict[int, int]]]]:
    """What each build with packed arithmetic needs of a browser, and its plans."""
    for vendors, added in FAST.items():
        limits = replace(roomy if vendors[0] in ROOMY_VENDORS else LIMITS, **added)
        plans, starts = _plans(recording, limits, constants)
        shaders = {launch.shader for each in plans for launch in (*each.setup, *each.launches)}
        labels = {shader.label for shader in shaders}
        if labels & {HALVES.label, BYTES.label}:
            needs = {
                "vendors": vendors,
                "workgroupBytes": limits.workgroup_bytes,
                "features": ["shader-f16"] * any(shader.source.startswith("enable f16") for shader in shaders),
                "language": ["packed_4x8_integer_dot_product"] * (BYTES.label in labels),
            }
            yield needs, (plans, starts)


def may_round(plan: Json) -> bool:
    """Whether some visitors get packed arithmetic."""
    return "language" in plan["builds"][0].get("needs", ())


def _plans(recording: Recording, limits: Capabilities, constants: Constants) -> tuple[list[Plan], dict[int, int]]:
    def prepared(graph: Graph) -> Graph:
        return _with_features_allowed(constants.cut_out(graph))

    graph, declared, largest = recording.graph, recording.declared, limits.max_buffer_bytes
    if max(graph.sizes) > largest:
        limits = replace(limits, max_buffer_bytes=MAX_ARRAY_BYTES)
    try:
        if not declared.sizes:
            return in_parts([plan(prepared(graph), limits)], largest)
        inputs = [view._replace(slot=0) for view in graph.inputs]
        return in_parts(cover(recording.function, graph.arguments, inputs, declared, limits, prepared), largest)
    except DeviceError as error:
        raise DeviceError(f"export: this does not fit what every browser offers: {error}") from error


def _with_features_allowed(graph: Graph) -> Graph:
    """Library ops do without optional features, but a Kernel may ask the browser for them."""

    def allowed(node: Node) -> Node:
        dispatch = replace(node.attributes["dispatch"], features=())
        return node._replace(attributes={**node.attributes, "dispatch": dispatch})

    return replace(graph, nodes=tuple(allowed(node) if node.op is KERNEL else node for node in graph.nodes))
