"""The few ways in which a browser's WGSL differs from wgpu's."""

import re

from wgpuops.ops.kernels.module import Module

_SUBGROUP_USE = re.compile(
    r"\b(?:subgroup[A-Z]\w*|quad(?:Broadcast|Swap\w+))\s*\(|@builtin\(\s*(?:subgroup_\w+|num_subgroups)"
)


def features_of(source: str) -> set[str]:
    """The WebGPU features that a shader needs."""
    module = Module(source)
    needed = {"shader-f16"} if "f16" in _enabled(module) else set()
    if "subgroups" in _enabled(module) or _uses_subgroups(module):
        needed.add("subgroups")
    return needed


def for_browsers(source: str) -> str:
    """wgpu refuses the directives that browsers ask of a shader that uses subgroups."""
    if "subgroup" not in source and "quad" not in source:
        return source
    module = Module(source)
    if "subgroups" in _enabled(module) or not _uses_subgroups(module):
        return source
    uniformity = "" if "subgroup_uniformity" in source else " diagnostic(off, subgroup_uniformity);"
    return f"enable subgroups;{uniformity}\n{source}"


def _enabled(module: Module) -> set[str]:
    return {name.strip() for directive in module.directives for name in directive.split(",")}


def _uses_subgroups(module: Module) -> bool:
    uses = (found[0] for each in module.declarations.values() for found in _SUBGROUP_USE.finditer(each.rest))
    return any(use.rstrip("( \t\n") not in module.declarations for use in uses)
