"""Finds out whether a driver has left a kernel's work undone, which two of them do without a word.

Mesa 22's software driver cuts loops short. Once a thread has used up its iterations every loop runs once, so a last
loop that should run twice tells. Metal skips a whole dispatch if its threads need too many registers, so a mark that
the kernel leaves tells. The limit belongs to the compiled shader, so it is the watched one that runs from then on.
"""

import functools

from wgpuops.kernels.module import Module
from wgpuops.runtime.capabilities import Capabilities
from wgpuops.runtime.launch import Shader


def watched(shader: Shader, buffers: int, threads: int, limits: Capabilities) -> Shader | None:
    """The shader with that loop and mark, reporting to a binding after its `buffers`. None if neither is needed."""
    may_be_dropped = limits.drops_dispatches and threads > limits.heavy_invocations
    if may_be_dropped or (limits.may_cut_loops and _has_loops(shader)):
        return _wrapped(shader, buffers)
    return None


@functools.lru_cache(maxsize=256)
def _has_loops(shader: Shader) -> bool:
    return any(found.words & {"for", "while", "loop"} for found in Module(shader.source).used_by(shader.entry_point))


@functools.lru_cache(maxsize=256)
def _wrapped(shader: Shader, buffers: int) -> Shader:
    module = Module(shader.source)
    entry = module.declarations[shader.entry_point]
    head, _, _ = entry.rest.partition("{")
    parameters = ", ".join(f"{name}: {type_text}" for _, name, type_text in entry.fields)
    edits = {(entry.start, entry.rest_start + len(head)): f"fn wgpuops_kernel({parameters}) "}
    for found in module.declarations.values():
        if found.space == ("uniform",):
            edits[found.start, found.rest_start] = f"@group(0) @binding({buffers + 1}) var<uniform> {found.name}"
    wrapper = f"""
        @group(0) @binding({buffers}) var<storage, read_write> wgpuops_watch: array<u32, 3>;
        @compute @workgroup_size({entry.attributes["workgroup_size"]}) fn {entry.name}{head} {{
            if wgpuops_watch[2] == 0u {{ wgpuops_watch[2] = 1u; }}
            wgpuops_kernel({", ".join(name for _, name, _ in entry.fields)});
            var wgpuops_trips = 0u;
            loop {{ continuing {{ wgpuops_trips++; break if wgpuops_trips >= wgpuops_watch[0]; }} }}
            if wgpuops_trips < wgpuops_watch[0] {{ wgpuops_watch[1] = 1u; }}
        }}"""
    return shader._replace(source=module.edited(edits) + wrapper, is_watched=True)
