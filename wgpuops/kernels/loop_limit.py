"""Finds out whether Mesa 22's software driver has cut a kernel's loops short, which it does without a word.

Once a thread has used up its iterations every loop runs once, so a last loop that should run twice tells.
"""

import functools
import re

from wgpuops.kernels.module import Module
from wgpuops.runtime.launch import Shader


@functools.lru_cache(maxsize=256)
def watched(shader: Shader, buffers: int) -> Shader | None:
    """The shader with that last loop, reporting to a binding after its `buffers`. None if it has no loops."""
    module = Module(shader.source)
    if not any(re.search(r"\b(for|while|loop)\b", found.rest) for found in module.used_by(shader.entry_point)):
        return None
    entry = module.declarations[shader.entry_point]
    head, _, _ = entry.rest.partition("{")
    parameters = ", ".join(f"{name}: {type_text}" for _, name, type_text in entry.fields)
    edits = {(entry.start, entry.rest_start + len(head)): f"fn wgpuops_kernel({parameters}) "}
    for found in module.declarations.values():
        if found.space == ("uniform",):
            edits[found.start, found.rest_start] = f"@group(0) @binding({buffers + 1}) var<uniform> {found.name}"
    wrapper = f"""
        @group(0) @binding({buffers}) var<storage, read_write> wgpuops_watch: array<u32, 2>;
        @compute @workgroup_size({entry.attributes["workgroup_size"]}) fn {entry.name}{head} {{
            wgpuops_kernel({", ".join(name for _, name, _ in entry.fields)});
            var wgpuops_trips = 0u;
            loop {{ continuing {{ wgpuops_trips++; break if wgpuops_trips >= wgpuops_watch[0]; }} }}
            if wgpuops_trips < wgpuops_watch[0] {{ wgpuops_watch[1] = 1u; }}
        }}"""
    return shader._replace(source=module.edited(edits) + wrapper)
