"""The few ways in which a browser's WGSL differs from wgpu's."""

from wgpuops.kernels.module import Module


def features_of(source: str) -> set[str]:
    """The WebGPU features that a shader needs."""
    module = Module(source)
    needed = {"shader-f16"} if "f16" in _enabled(module) else set()
    if "subgroups" in _enabled(module) or module.uses_subgroups(module.declarations.values()):
        needed.add("subgroups")
    return needed


def for_browsers(source: str) -> str:
    """wgpu refuses the directives that browsers ask of a shader that uses subgroups."""
    if "subgroup" not in source and "quad" not in source:
        return source
    module = Module(source)
    if "subgroups" in _enabled(module) or not module.uses_subgroups(module.declarations.values()):
        return source
    uniformity = "" if "subgroup_uniformity" in source else " diagnostic(off, subgroup_uniformity);"
    return f"enable subgroups;{uniformity}\n{source}"


def _enabled(module: Module) -> set[str]:
    return {name.strip() for directive in module.directives for name in directive.split(",")}
